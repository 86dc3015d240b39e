"""What torch and transformers compute, for the tests of the real engine.

It reads a job as JSON from the file in its argument, and prints the result as JSON. `task` names one of the functions.
"""

import json
import shutil
import sys
from pathlib import Path

import torch
import transformers
from peft import PeftModel
from safetensors.torch import load_file


def build(folder, tokenizer):
    """Writes a small random model of each architecture that the engine runs."""
    sizes = dict(
        hidden_size=32, intermediate_size=48, num_hidden_layers=2, num_attention_heads=4, num_key_value_heads=2
    )
    for kind, own in dict(llama=dict(tie_word_embeddings=True), qwen3=dict(head_dim=16)).items():
        torch.manual_seed(0)
        config = transformers.AutoConfig.for_model(kind, vocab_size=49152, initializer_range=0.2, **sizes, **own)
        transformers.AutoModelForCausalLM.from_config(config).save_pretrained(Path(folder, kind))
        for file in Path(tokenizer).glob("tokenizer*.json"):
            shutil.copy(file, Path(folder, kind))


def tokenize(folder, texts, messages=None):
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
    chat = messages and tokenizer.apply_chat_template(messages, add_generation_prompt=True)["input_ids"]
    return dict(texts=[tokenizer.encode(text, add_special_tokens=False) for text in texts], chat=chat)


def load(base, adapter):
    model = transformers.AutoModelForCausalLM.from_pretrained(base, dtype=torch.float64)
    return PeftModel.from_pretrained(model, adapter, is_trainable=True).double()


def logprobs_of(model, tokens):
    tokens = torch.tensor(tokens)
    return model(input_ids=tokens[None, :-1]).logits[0].log_softmax(-1).gather(1, tokens[1:, None])[:, 0]


def logprobs(base, adapter, tokens):
    return logprobs_of(load(base, adapter), tokens).tolist()


def loss_of(model, kind, rows):
    """Each row has `tokens`, of which the last `trained` count."""

    def reply(row):
        return logprobs_of(model, row["tokens"])[-row["trained"] :]

    if kind == "token":
        return -sum(reply(row).sum() for row in rows)
    if kind == "example":
        return -sum(reply(row).mean() for row in rows)
    if kind == "square":
        return sum((reply(row).sum() - row["target"]) ** 2 for row in rows)
    if kind == "dpo":
        with torch.no_grad(), model.disable_adapter():
            reference = torch.stack([reply(row).sum() for row in rows])
        gains = torch.stack([reply(row).sum() for row in rows]) - reference
        return -torch.nn.functional.logsigmoid(0.1 * (gains[0::2] - gains[1::2])).mean()
    total = 0
    for row in rows:
        current = reply(row)
        ratio = (current - torch.tensor(row["logprobs"])).exp()
        objectives = dict(
            importance_sampling=ratio * row["advantage"],
            ppo=torch.minimum(ratio * row["advantage"], ratio.clamp(0.8, 1.2) * row["advantage"]),
            cispo=ratio.clamp(0, 4).detach() * current * row["advantage"],
        )
        total -= objectives[kind].sum()
    return total


def gradients(base, before, eps, rate, steps):
    """Compares the gradient of each step's loss with the one that the server applied to get from `before` to `after`.

    With both betas at 0, Adam moves a weight by -rate * g / (|g| + eps), which can be solved for g.
    """
    model = load(base, before)
    start = load_file(Path(before, "adapter_model.safetensors"))
    parameters = {name.replace(".default", ""): each for name, each in model.named_parameters() if each.requires_grad}
    results = {}
    for name, step in steps.items():
        intended = torch.autograd.grad(loss_of(model, step["kind"], step["rows"]), [parameters[key] for key in start])
        intended = torch.cat([part.flatten() for part in intended])
        end = load_file(Path(step["after"], "adapter_model.safetensors"))
        moved = torch.cat([(start[key].double() - end[key].double()).flatten() for key in start])
        applied = moved * eps / (rate - moved.abs())
        cosine = torch.cosine_similarity(applied, intended, dim=0)
        results[name] = dict(cosine=cosine.item(), ratio=(applied.norm() / intended.norm()).item())
    return results


job = json.loads(Path(sys.argv[1]).read_text())
tasks = dict(build=build, tokenize=tokenize, logprobs=logprobs, gradients=gradients)
print(json.dumps(tasks[job.pop("task")](**job)))
