"""The reference side of export.test.ts.

`build FOLDER` writes a small random model of each family, an adapter for it under Tinker's tensor names, and the
logprobs of the model after that adapter is added to its weights by hand. `peft FOLDER JOBS` loads exports in PEFT and
prints how far their logprobs are from those.
"""

import json
import sys
from pathlib import Path

import torch
import transformers
from base_gguf import write_base
from safetensors.torch import save_file

RANK, ALPHA, VOCABULARY = 4, 12, 96
TOKENS = [5, 17, 80, 33, 9, 64, 41, 72, 3, 58, 26, 90]

# All sizes differ, so that a transposed or misplaced matrix cannot fit by accident.
COMMON = dict(
    vocab_size=VOCABULARY, hidden_size=64, intermediate_size=112, num_hidden_layers=2, num_attention_heads=4,
    num_key_value_heads=2, head_dim=32, max_position_embeddings=256, initializer_range=0.1, tie_word_embeddings=False,
)
EXPERTS = dict(num_experts=3, num_experts_per_tok=2, moe_intermediate_size=24)
HYBRID = dict(
    COMMON, layer_types=["linear_attention", "full_attention"], full_attention_interval=2,
    linear_num_key_heads=2, linear_num_value_heads=6, linear_key_head_dim=16, linear_value_head_dim=16,
    rope_parameters=dict(
        rope_type="default", rope_theta=10000.0, partial_rotary_factor=0.25, mrope_section=[2, 1, 1], mrope_interleaved=True
    ),
)
VISION = dict(depth=1, hidden_size=16, intermediate_size=16, num_heads=2, out_hidden_size=64, num_position_embeddings=4)
MODELS = {
    "llama": ("llama", COMMON),
    "qwen3": ("qwen3", COMMON),
    "qwen3_tied": ("qwen3", dict(COMMON, tie_word_embeddings=True)),
    "qwen3_moe": ("qwen3_moe", dict(COMMON, **EXPERTS)),
    "qwen3_5": ("qwen3_5", dict(text_config=HYBRID, vision_config=VISION)),
    "qwen3_5_moe": (
        "qwen3_5_moe", dict(text_config=dict(HYBRID, **EXPERTS, shared_expert_intermediate_size=40), vision_config=VISION)
    ),
    "gpt_oss": ("gpt_oss", dict(COMMON, intermediate_size=24, num_local_experts=3, num_experts_per_tok=2)),
    "nemotron": (
        "nemotron_h",
        dict(
            {key: value for key, value in COMMON.items() if key != "num_hidden_layers"},
            layers_block_type=["mamba", "moe", "attention", "mlp"], mamba_num_heads=6, mamba_head_dim=16, n_groups=2,
            ssm_state_size=8, chunk_size=4, use_mamba_kernels=False, n_routed_experts=3, moe_intermediate_size=24,
            moe_shared_expert_intermediate_size=40, moe_latent_size=32,
        ),
    ),
}
IN_GGUF = ["llama", "qwen3", "qwen3_tied", "qwen3_5"]


def loader(name):
    return transformers.AutoModelForImageTextToText if name.startswith("qwen3_5") else transformers.AutoModelForCausalLM


def logprobs(model):
    return model.eval()(input_ids=torch.tensor([TOKENS])).logits[0].log_softmax(-1)


def trained_views(model):
    """Yields each of Tinker's modules, with the [outputs, inputs] part of the model's weights that it changes."""
    config = model.config.get_text_config()
    is_gpt_oss = config.model_type == "gpt_oss"
    for key, weight in model.named_parameters():
        path = key.removesuffix(".weight").replace("language_model.", "")
        parent, _, leaf = path.rpartition(".")
        if "visual" in key or not (leaf.endswith("_proj") or leaf.startswith("in_proj_")):
            continue
        if parent.endswith(".experts"):
            stacked = weight.transpose(1, 2) if is_gpt_oss else weight
            if leaf == "gate_up_proj":
                gate, up = (stacked[:, 0::2], stacked[:, 1::2]) if is_gpt_oss else stacked.chunk(2, dim=1)
                yield from [(f"{parent}.w1", gate), (f"{parent}.w3", up)]
            else:
                yield f"{parent}.{'w2' if leaf == 'down_proj' else 'w1'}", stacked
        elif leaf == "in_proj_qkv":
            keys = config.linear_num_key_heads * config.linear_key_head_dim
            parts = weight.split([keys, keys, len(weight) - 2 * keys])
            yield from zip([f"{parent}.in_proj_{letter}" for letter in "qkv"], parts)
        elif leaf == "in_proj":
            width = config.mamba_num_heads * config.mamba_head_dim
            yield from [(f"{parent}.gate_proj", weight[:width]), (f"{parent}.x_proj", weight[width : 2 * width])]
        else:
            yield path.replace("self_attn", "attn") if is_gpt_oss else path, weight
    # The adapter changes only the output side of a tied embedding.
    model.lm_head.weight = torch.nn.Parameter(model.lm_head.weight.clone())
    yield "model.unembed_tokens", model.lm_head.weight


def apply_random_adapter(model, dtype):
    tensors = {}
    for path, weight in trained_views(model):
        *experts, outputs, inputs = weight.shape
        # Experts share the factor on the side of the hidden state.
        in_a, in_b = ([], []) if not experts else (experts, [1]) if path.endswith("w2") else ([1], experts)
        a, b = (0.08 * torch.randn(*in_a, RANK, inputs)).to(dtype), (0.08 * torch.randn(*in_b, outputs, RANK)).to(dtype)
        weight += ALPHA / RANK * (b.float() @ a.float())
        tensors |= {f"base_model.model.{path}.lora_A.weight": a, f"base_model.model.{path}.lora_B.weight": b}
        if model.config.model_type == "nemotron_h" and path.endswith("w1"):
            tensors |= {f"base_model.model.{path[:-1]}3.lora_{factor}.weight": torch.empty(0) for factor in "AB"}
    return tensors


def build(root):
    for name, (model_type, settings) in MODELS.items():
        torch.manual_seed(0)
        folder = root / name
        model = loader(name).from_config(transformers.AutoConfig.for_model(model_type, **settings))
        model.save_pretrained(folder / "base")
        if name in IN_GGUF:
            write_base(model, folder / "base.gguf")
        base = logprobs(model).tolist()
        tensors = apply_random_adapter(model, torch.bfloat16 if name == "qwen3" else torch.float32)
        (folder / "tinker").mkdir()
        save_file(tensors, folder / "tinker/adapter_model.safetensors")
        config = dict(peft_type="LORA", r=RANK, lora_alpha=ALPHA, target_modules="all-linear")
        (folder / "tinker/adapter_config.json").write_text(json.dumps(config))
        (folder / "expected.json").write_text(json.dumps(dict(tokens=TOKENS, base=base, logprobs=logprobs(model).tolist())))


def errors_in_peft(root, jobs):
    from peft import PeftModel

    for name, adapter in jobs:
        model = PeftModel.from_pretrained(loader(name).from_pretrained(root / name / "base"), root / name / adapter)
        expected = torch.tensor(json.loads((root / name / "expected.json").read_text())["logprobs"])
        yield f"{name}/{adapter}", (logprobs(model) - expected).abs().max().item()


torch.set_grad_enabled(False)
torch.set_num_threads(1)
if sys.argv[1] == "build":
    build(Path(sys.argv[2]))
else:
    print(json.dumps(dict(errors_in_peft(Path(sys.argv[2]), json.loads(sys.argv[3])))))
