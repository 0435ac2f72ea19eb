"""Tasks for lm-eval, which need no download."""

import datasets
import lm_eval
from lm_eval.tasks import TaskManager


def multiple_choice(rows: list[dict], model: str, arguments: dict) -> list[list]:
    """For each `question`, the likelihood of each of its `choices`, and if that is greedy."""
    task = {
        "task": "codes",
        "custom_dataset": lambda **_: {"test": datasets.Dataset.from_list(rows)},
        "test_split": "test",
        "output_type": "multiple_choice",
        "doc_to_text": "question",
        "doc_to_choice": "choices",
        "doc_to_target": 0,
        "metric_list": [{"metric": "acc"}],
    }
    manager = TaskManager(include_defaults=False)
    done = lm_eval.simple_evaluate(
        model, arguments, tasks=[task], task_manager=manager, bootstrap_iters=0
    )
    return [sample["filtered_resps"] for sample in done["samples"]["codes"]]
