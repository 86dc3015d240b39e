"""Writes a small base model as GGUF.

llama.cpp's own converter needs a newer `gguf` package than conda-forge has. The test checks this one by comparing the
base model's logprobs in llama.cpp with those in transformers.
"""

import json

import gguf

ARCHITECTURES = {"llama": "llama", "qwen3": "qwen3", "qwen3_5_text": "qwen35"}
NAMES = {
    "embed_tokens": "token_embd", "norm": "output_norm", "lm_head": "output",
    "input_layernorm": "attn_norm", "post_attention_layernorm": "ffn_norm",
    "self_attn.q_proj": "attn_q", "self_attn.k_proj": "attn_k", "self_attn.v_proj": "attn_v",
    "self_attn.o_proj": "attn_output", "self_attn.q_norm": "attn_q_norm", "self_attn.k_norm": "attn_k_norm",
    "mlp.gate_proj": "ffn_gate", "mlp.up_proj": "ffn_up", "mlp.down_proj": "ffn_down",
    "linear_attn.in_proj_qkv": "attn_qkv", "linear_attn.in_proj_z": "attn_gate", "linear_attn.in_proj_a": "ssm_alpha",
    "linear_attn.in_proj_b": "ssm_beta", "linear_attn.out_proj": "ssm_out", "linear_attn.conv1d": "ssm_conv1d",
    "linear_attn.norm": "ssm_norm", "linear_attn.A_log": "ssm_a", "linear_attn.dt_bias": "ssm_dt.bias",
}


def cycle_value_heads(rows, config):
    """The value heads are the last rows of a tensor, with either one row or a head's worth for each."""
    heads = config.linear_num_value_heads
    count = heads if len(rows) == heads else heads * config.linear_value_head_dim
    grouped = rows[-count:].unflatten(0, (config.linear_num_key_heads, -1, count // heads))
    rows = rows.clone()
    rows[-count:] = grouped.transpose(0, 1).flatten(0, 2)
    return rows


def convert(name, weight, config):
    if config.model_type == "llama" and name in ["attn_q", "attn_k"]:
        return name, weight.unflatten(0, (-1, 2, config.head_dim // 2)).transpose(1, 2).flatten(0, 2)
    if config.model_type != "qwen3_5_text" or name == "ssm_norm":
        return name, weight
    if name.endswith("norm"):
        return name.replace("ffn_norm", "post_attention_norm"), weight + 1
    if name == "ssm_out":
        return name, cycle_value_heads(weight.T, config).T
    if name.startswith("ssm_") or name in ["attn_qkv", "attn_gate"]:
        return name, cycle_value_heads(-weight.exp() if name == "ssm_a" else weight.squeeze(), config)
    return name, weight


def add_smollm_vocabulary(writer, tokenizer):
    ids = range(len(tokenizer))
    kinds = [gguf.TokenType.CONTROL if i in tokenizer.added_tokens_decoder else gguf.TokenType.NORMAL for i in ids]
    merges = json.loads(tokenizer.backend_tokenizer.to_str())["model"]["merges"]
    writer.add_tokenizer_pre("smollm")
    writer.add_token_list(tokenizer.convert_ids_to_tokens(list(ids)))
    writer.add_token_types(kinds)
    writer.add_token_merges([" ".join(pair) for pair in merges])
    writer.add_bos_token_id(tokenizer.bos_token_id)
    writer.add_eos_token_id(tokenizer.eos_token_id)
    writer.add_add_bos_token(False)
    writer.add_chat_template(tokenizer.chat_template)


def write_base(model, path, tokenizer=None):
    config = model.config.get_text_config()
    architecture = ARCHITECTURES[config.model_type]
    writer = gguf.GGUFWriter(path, architecture)
    sizes = {
        "block_count": config.num_hidden_layers,
        "context_length": config.max_position_embeddings,
        "embedding_length": config.hidden_size,
        "feed_forward_length": config.intermediate_size,
        "attention.head_count": config.num_attention_heads,
        "attention.head_count_kv": config.num_key_value_heads,
        "attention.key_length": config.head_dim,
        "attention.value_length": config.head_dim,
        "rope.dimension_count": int(config.head_dim * config.rope_parameters.get("partial_rotary_factor", 1)),
    }
    if architecture == "qwen35":
        sizes |= {
            "ssm.conv_kernel": config.linear_conv_kernel_dim,
            "ssm.state_size": config.linear_key_head_dim,
            "ssm.group_count": config.linear_num_key_heads,
            "ssm.time_step_rank": config.linear_num_value_heads,
            "ssm.inner_size": config.linear_num_value_heads * config.linear_value_head_dim,
            "full_attention_interval": config.layer_types.index("full_attention") + 1,
        }
        writer.add_array("qwen35.rope.dimension_sections", [*config.rope_parameters["mrope_section"], 0])
    for key, size in sizes.items():
        writer.add_uint32(f"{architecture}.{key}", size)
    writer.add_layer_norm_rms_eps(config.rms_norm_eps)
    writer.add_rope_freq_base(config.rope_parameters["rope_theta"])
    writer.add_tokenizer_model("gpt2")
    if tokenizer:
        add_smollm_vocabulary(writer, tokenizer)
    else:
        # The test sends token ids, so the vocabulary only needs the right size.
        writer.add_tokenizer_pre("gpt-2")
        writer.add_token_list([f"t{i}" for i in range(config.vocab_size)])
        writer.add_token_merges(["t 0"])

    for key, weight in model.named_parameters():
        if "visual" in key:
            continue
        module = key.removeprefix("model.").removeprefix("language_model.").removesuffix(".weight")
        block = ""
        if module.startswith("layers."):
            _, index, module = module.split(".", 2)
            block = f"blk.{index}."
        name, converted = convert(NAMES[module], weight, config)
        suffix = ".weight" if key.endswith(".weight") else ""
        writer.add_tensor(block + name + suffix, converted.detach().contiguous().numpy().copy())
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
