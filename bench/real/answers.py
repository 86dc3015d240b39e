"""Counts the server's answers in answers.json that the exports also give, in transformers and in llama.cpp."""

import http.client
import json
import socket
import subprocess
import sys
import tempfile
from pathlib import Path

import torch
import transformers
from peft import PeftModel

sys.path.append(str(Path(__file__).parents[2] / "test/interop/export"))
from base_gguf import write_base  # noqa: E402

rows = json.loads(Path("answers.json").read_text())
tokenizer = transformers.AutoTokenizer.from_pretrained(sys.argv[1])
base = transformers.AutoModelForCausalLM.from_pretrained(sys.argv[1], dtype=torch.float32)
write_base(base, "base.gguf", tokenizer)


def report(name, answer):
    answers = [answer([{"role": "user", "content": row["prompt"]}]).strip() for row in rows]
    different = [(given, row["answer"]) for given, row in zip(answers, rows, strict=True) if given != row["answer"]]
    print(f"{name} gave the server's answer to {len(rows) - len(different)} of {len(rows)} questions.", *different)


def from_transformers(messages):
    inputs = tokenizer.apply_chat_template(messages, add_generation_prompt=True, return_tensors="pt")
    tokens = adapted.generate(**inputs, max_new_tokens=64, do_sample=False)[0, inputs["input_ids"].shape[1] :]
    return tokenizer.decode(tokens, skip_special_tokens=True)


def from_llama_cpp(messages):
    connection = http.client.HTTPConnection("localhost")
    connection.sock = socket.socket(socket.AF_UNIX)
    connection.sock.connect(address)
    request = {"messages": messages, "temperature": 0, "max_tokens": 64}
    connection.request("POST", "/v1/chat/completions", json.dumps(request))
    return json.load(connection.getresponse())["choices"][0]["message"]["content"]


adapted = PeftModel.from_pretrained(base, "weather-peft")
report("transformers", from_transformers)

with tempfile.TemporaryDirectory() as folder:
    address = f"{folder}/http.sock"
    files = ["--model", "base.gguf", "--lora", "weather-gguf/adapter_model.gguf"]
    command = [Path(sys.executable).with_name("llama-server"), *files, "--host", address, "--offline", "--threads", "2"]
    with open("llama.log", "w") as log, subprocess.Popen(command, stdout=log, stderr=log) as server:
        try:
            while "server is listening" not in Path("llama.log").read_text(errors="replace"):
                try:
                    sys.exit(f"llama-server ended with {server.wait(0.2)}. See llama.log.")
                except subprocess.TimeoutExpired:
                    continue
            report("llama.cpp", from_llama_cpp)
        finally:
            server.kill()
