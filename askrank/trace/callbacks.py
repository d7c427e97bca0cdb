"""Show model calls to LangChain's callbacks, as child runs of the node that makes them."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from langchain_core.outputs import Generation, LLMResult
from langchain_core.runnables.config import ensure_config, get_async_callback_manager_for_config

from askrank.values.steps import Call


@asynccontextmanager
async def child_runs(model: str, candidate_id: str | None, prompts: list[str]) -> AsyncIterator[list[Call]]:
    """Start a run for each prompt. They end with the calls that the caller adds to the list, or with its error."""
    manager = get_async_callback_manager_for_config(ensure_config())
    runs = []
    if manager.handlers and prompts:
        # Tracers look for the model's name in these two places.
        provider, _, name = model.partition(":")
        manager.add_metadata({"ls_provider": provider, "ls_model_name": name, "candidate": candidate_id}, inherit=False)
        runs = await manager.on_llm_start({"name": model}, prompts, name=model, invocation_params={"model": name})
    calls: list[Call] = []
    try:
        yield calls
    except BaseException as error:
        for run in runs:
            await run.on_llm_error(error)
        raise
    for run, call in zip(runs, calls, strict=False):
        usage = {"prompt_tokens": call.tokens_in, "completion_tokens": call.tokens_out}
        generation = Generation(text=call.reply, generation_info={"value": call.value, "cached": call.cached})
        await run.on_llm_end(LLMResult(generations=[[generation]], llm_output={"token_usage": usage}))
