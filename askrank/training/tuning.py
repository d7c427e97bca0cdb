"""Tune the vision-language model to a collection, and check the adapter on items that it did not train on."""

import asyncio
import random
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import asdict, dataclass, replace
from functools import partial
from pathlib import Path
from statistics import fmean
from typing import Any, TypeAlias

from filelock import FileLock, Timeout

from askrank.evaluation.cases import Cases
from askrank.evaluation.trial import EvalRun, Progress, run_trial
from askrank.graph.reranker import Reranker
from askrank.inference.media_input import laid_out, media_input_of
from askrank.runtime.model_queue import run_on_model_thread
from askrank.storage.cache import key_of
from askrank.tools.extras import import_extra
from askrank.tools.hf.adapter import (
    MANIFEST,
    PEFT_CONFIG,
    PEFT_WEIGHTS,
    VERSION,
    Adapter,
    Lora,
    has_own_weights,
    model_id,
    read_adapter,
    save_adapter,
)
from askrank.training.examples import Example, TrainingExample, fit_balances, prepare_example, split
from askrank.values.errors import InputError, MediaError, ModelError, StoreError
from askrank.values.outputs import OutputKind, check_output
from askrank.values.paths import expand_path
from askrank.values.settings import Settings, home

Stages: TypeAlias = Callable[[str], AbstractContextManager[Progress]]

_SAVED_EVERY = 5
_WARM_UP = 5
_PROBES = 16


@dataclass(frozen=True)
class TrainConfig:
    epochs: int = 2
    negatives: int = 2
    rate: float = 5e-4
    held_out: float = 0.25
    """The share of the labelled files."""


@dataclass(frozen=True)
class Tuned:
    folder: Path
    adapter: Adapter
    before: EvalRun
    after: EvalRun
    """Both on the held-out items' queries."""

    @property
    def recommended(self) -> bool:
        return self.after.metrics.recall_1 > self.before.metrics.recall_1

    def to_dict(self) -> dict[str, Any]:
        """The outcome as JSON values."""
        losses = self.adapter.losses
        fifth = max(len(losses) // 5, 1)
        return {
            "adapter": str(self.folder),
            "recommended": self.recommended,
            "steps": len(losses),
            "loss": {"first": fmean(losses[:fifth]), "last": fmean(losses[-fifth:])},
            "balances": asdict(self.adapter.balances),
            "held_out_queries": len(self.after.orders),
            "before": asdict(self.before.metrics),
            "after": asdict(self.after.metrics),
            "paired": asdict(self.after.against(self.before)),
        }

    def describe(self) -> str:
        """The outcome in three lines: the training, the validation, and what to do."""
        loss = self.to_dict()["loss"]
        balances = self.adapter.balances
        advice = (
            "wins. Use it with --adapter" if self.recommended else "does not win, so it is not recommended. It is in"
        )
        return (
            f"In {len(self.adapter.losses)} steps the loss went from {loss['first']:.2f} to {loss['last']:.2f}. "
            f"Lambda is {balances.temporal} and alpha is {balances.spatial}.\n"
            f"R@1 on {len(self.after.orders)} held-out queries: {self.before.metrics.recall_1:.1%} before, "
            f"{self.after.metrics.recall_1:.1%} after; {self.after.against(self.before).describe()}\n"
            f"The adapter {advice} {self.folder}"
        )


def check_tunable(settings: Settings) -> None:
    """Refuse what cannot work before any file is indexed."""
    if not settings.model.startswith("hf:"):
        raise InputError(f"{settings.model} runs on a server, and cannot be tuned from here. Choose an hf: model.")
    if settings.adapter:
        raise InputError("Tuning starts from the model's own weights. Leave out the adapter; --out names the new one.")
    import_extra("peft", "tune", "Tuning")


def check_adapter_folder(folder: Path) -> Path:
    """The expanded path, if an adapter can be saved there without replacing any other kind of file."""
    for name in (PEFT_WEIGHTS, PEFT_CONFIG):
        check_output(folder / name, OutputKind("adapter", lambda path: has_own_weights(path.parent)))
    check_output(folder / MANIFEST, OutputKind("adapter", _is_manifest))
    return expand_path(folder)


def _is_manifest(path: Path) -> bool:
    try:
        read_adapter(path.parent)
    except (InputError, ModelError):
        return False
    return True


async def tune(
    cases: Cases,
    make: Callable[..., Reranker],
    config: TrainConfig,
    folder: Path | None = None,
    stage: Stages = lambda _: nullcontext(lambda done, total: None),
) -> Tuned:
    """Train an adapter, and validate it on held-out items. The same call again resumes.

    `make()` gives the reranker, and `make(adapter=folder)` the tuned one.
    """
    if not 0 < config.held_out < 1 or not 0 < config.rate < 1 or min(config.epochs, config.negatives) < 1:
        raise InputError("The rate and the held-out share must lie between 0 and 1, and the counts be 1 or more.")
    folder = folder and check_adapter_folder(folder)
    reranker = make()
    check_tunable(reranker.settings)
    examples, held = split(cases, config.held_out, config.negatives)
    run = await _name_of_run(examples, config, reranker)
    folder = folder or home() / "adapters" / run
    with _claimed(folder, run) as unfinished:
        if not (folder / MANIFEST).exists():
            with stage("Reading the examples") as progress:
                prepared = await _prepare_examples(examples, reranker, progress)
            with stage("Training") as progress:
                save_adapter(folder, *await _train(prepared, reranker, config, run, unfinished, progress))
        unfinished.unlink(missing_ok=True)
    with stage("Validating the model") as progress:
        before = await run_trial(held, reranker, progress)
    del reranker  # its weights make room for the tuned ones
    with stage("Validating the adapter") as progress:
        after = await run_trial(held, make(adapter=folder), progress)
    return Tuned(folder, read_adapter(folder), before, after)


async def _name_of_run(examples: Sequence[Example], config: TrainConfig, reranker: Reranker) -> str:
    """Hash everything that the adapter depends on."""
    cards = [await reranker.context.card(role) for role in ("model", "encoder", "detector")]
    settings, queries = reranker.settings, [example.query for example in examples]
    views = [await media_input_of(item, settings, reranker.cache) for example in examples for item in example.items]
    shown = [laid_out(view, settings).key for view in views]
    return key_of(VERSION, config, cards, reranker.prompts.texts, settings.answer_tokens, queries, shown)[:12]


@contextmanager
def _claimed(folder: Path, run: str) -> Iterator[Path]:
    """Hold the folder, and give the file for this run's progress."""
    try:
        with FileLock(home() / f"tune-{key_of(str(folder.resolve()))[:12]}.lock", blocking=False):
            if (folder / MANIFEST).exists() and read_adapter(folder).run != run:
                raise InputError(f"{folder} holds an adapter from other examples or options. Choose another folder.")
            folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            yield folder / f"unfinished-{run}.safetensors"
    except Timeout:
        raise StoreError(f"Another askrank is training in {folder}. Wait for it, or choose another folder.") from None


async def _prepare_examples(
    examples: Sequence[Example], reranker: Reranker, progress: Progress
) -> list[TrainingExample]:
    context = replace(reranker.context, settings=reranker.settings.changed({"without": []}))
    prepared = []
    for example in examples:
        try:
            prepared.append(await prepare_example(example, context.for_step()))
        except MediaError as error:
            names = ", ".join(item.id for item in example.items)
            raise InputError(f"One of {names} cannot be read any more: {error}. Run the same command again.") from None
        progress(len(prepared), len(examples))
    return prepared


async def _train(
    examples: list[TrainingExample],
    reranker: Reranker,
    config: TrainConfig,
    run: str,
    unfinished: Path,
    progress: Progress,
) -> tuple[Adapter, Lora]:
    from askrank.tools.hf.training import Contender, Trainer

    name, balances = reranker.settings.model.removeprefix("hf:"), fit_balances(examples)
    trainer = await run_on_model_thread(partial(Trainer, name, reranker.settings))

    async def contenders_of(example: TrainingExample) -> list[Contender]:
        # The features are those that searches use, and have probably cached already.
        model = reranker.models["model"]
        prefixes = [await model.media_prefix(laid_out(view, reranker.settings)) for view in example.views]
        rows = zip(prefixes, example.asked, example.leads(balances), strict=True)
        return [Contender(prefix, *asked, lead) for prefix, asked, lead in rows]

    probes = [one for example in examples[:: len(examples) // _PROBES + 1] for one in await contenders_of(example)]
    level = await run_on_model_thread(partial(trainer.mean_log_odds, probes))
    if await asyncio.to_thread(unfinished.exists):
        await run_on_model_thread(lambda: trainer.resume(unfinished))
    order = [
        example for epoch in range(config.epochs) for example in random.Random(epoch).sample(examples, len(examples))
    ]
    for step in range(len(trainer.losses), len(order)):
        progress(step, len(order))
        example = order[step]
        rate = config.rate * min((step + 1) / _WARM_UP, 1 - step / len(order))
        await run_on_model_thread(partial(trainer.step, await contenders_of(example), example.terms, rate))
        if (step + 1) % _SAVED_EVERY == 0:
            await run_on_model_thread(lambda: trainer.save(unfinished))
    progress(len(order), len(order))
    drift = await run_on_model_thread(partial(trainer.mean_log_odds, probes)) - level
    adapter = Adapter(model_id(name), run, balances, losses=tuple(trainer.losses), drift=drift)
    return adapter, await run_on_model_thread(trainer.lora)
