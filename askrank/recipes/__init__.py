"""The recipes. Each chooses the steps, the settings and the weights for the one graph."""

from askrank.recipes.mmi.recipe import MMI
from askrank.recipes.mmi.settings import MmiSettings
from askrank.recipes.recipe import Recipe, for_each_look
from askrank.recipes.verify import VERIFY
from askrank.recipes.visa.recipe import VISA, VisaSettings

__all__ = ["MMI", "RECIPES", "VERIFY", "VISA", "Recipe", "Settings", "for_each_look"]

RECIPES = {recipe.name: recipe for recipe in (VERIFY, VISA, MMI)}


class Settings(MmiSettings, VisaSettings):
    """The shared settings and those of every shipped recipe, so that one file can serve them all."""
