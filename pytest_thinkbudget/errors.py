"""The one kind of error that users are meant to read."""


class ThinkBudgetError(Exception):
    """Its message names the cause and the remedy, and is shown without a traceback."""


class SuiteUnavailableError(ThinkBudgetError):
    """A suite's data cannot be had on this machine, so its tests skip."""


class PromptError(ThinkBudgetError):
    """This question cannot be answered as it was put, though others can."""


class NotReachedError(ThinkBudgetError):
    """The run's time was up, or its suite was settled, before this reply was made."""


class ModelGoneError(ThinkBudgetError):
    """The model can no longer be reached, so no job can go on."""
