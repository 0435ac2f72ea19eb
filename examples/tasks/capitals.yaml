# A multiple-choice task for lm-eval that needs no download. Run it from the checkout's root.
task: capitals
dataset_path: json
dataset_kwargs:
  data_files: {test: examples/tasks/capitals.jsonl}
test_split: test
output_type: multiple_choice
doc_to_text: "The capital of {{land}} is"
doc_to_choice: cities
doc_to_target: right
metric_list: [{metric: acc}]
