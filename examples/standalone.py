"""Grade with a standalone export, without grader: python standalone.py MODEL_FOLDER < responses.csv"""

import csv
import json
import os
import sys

os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # Before the import, or the runtime reports its usage.
import onnxruntime
from tokenizers import Tokenizer

tokenizer = Tokenizer.from_file(f"{sys.argv[1]}/tokenizer.json")
session = onnxruntime.InferenceSession(f"{sys.argv[1]}/model.onnx", providers=["CPUExecutionProvider"])
metadata = session.get_modelmeta().custom_metadata_map
question_ids, reference_ids = json.loads(metadata["question_ids"]), json.loads(metadata["reference_ids"])

output = csv.writer(sys.stdout, lineterminator="\n")
output.writerow(["question_id", "score", "confidence", "reference_id"])
for row in csv.DictReader(sys.stdin):
    text, question = tokenizer.encode(row["response"]), question_ids.index(row["question_id"])
    inputs = {"input_ids": [text.ids], "attention_mask": [text.attention_mask], "question": [question]}
    (score,), (confidence,), (reference,) = session.run(["score", "confidence", "reference"], inputs)
    matched = reference_ids[reference] if reference >= 0 else ""
    output.writerow([row["question_id"], f"{score:g}", f"{confidence:.4f}", matched])
