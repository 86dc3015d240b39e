# /// script
# requires-python = "==3.12.*"
# dependencies = [
#   "skyrl[tinker,jax]==0.5.0",
#   "aiohttp==3.14.5",
#   "fastapi==0.170.8",
#   "flax==0.12.12",
#   "huggingface-hub==1.33.0",
#   "jax==0.11.2",
#   "numpy==2.6.0",
#   "optax==0.2.9",
#   "orbax-checkpoint==0.12.13",
#   "pydantic==2.14.4",
#   "sqlalchemy==2.1.10",
#   "sqlmodel==0.0.67",
#   "tinker==0.27.2",
#   "transformers==5.16.1",
#   "uvicorn==0.58.0",
# ]
#
# [tool.uv]
# # The JAX back end computes with none of these. PEFT alone would bring torch, and on Linux 3 GB of CUDA wheels.
# override-dependencies = [
#   "datasets; sys_platform == 'never'",
#   "gcsfs; sys_platform == 'never'",
#   "peft; sys_platform == 'never'",
# ]
# ///
"""Runs SkyRL's JAX back end for `startLocalServer({ model })`. All training and sampling is SkyRL's own.

`uv run` starts this file twice: once for SkyRL's HTTP API, which then starts it again for the engine. The settings are
JSON in TINKEX_ENGINE. Standard output carries events for tinkex, one JSON object a line, and logs go to standard error.
"""

import importlib
import itertools
import json
import logging
import os
import re
import shutil
import signal
import sys
import threading
import time
import types
from datetime import UTC, datetime
from pathlib import Path

SETTINGS = json.loads(os.environ["TINKEX_ENGINE"])
SCRATCH = Path(SETTINGS["scratch"])
CHECKPOINTS = Path(SETTINGS["checkpoints"])
MODEL_FOLDER = SCRATCH / "model"
MAX_TOKENS = SETTINGS["maxTokens"]
LORA_FILE = "lora.json"
# How long a batch that is not full waits for one more sample.
GATHER_SECONDS = 0.5
SAMPLE_BATCH = 16


def report(**event):
    os.write(1, f"{json.dumps(event)}\n".encode())


def exit_with_parent():
    """tinkex holds the other end of standard input, which the system closes however that process ends."""
    while os.read(0, 1):
        pass
    shutil.rmtree(SCRATCH, ignore_errors=True)
    os.killpg(0, signal.SIGKILL)


def engine_config():
    from skyrl.tinker.config import EngineConfig

    return EngineConfig(
        base_model=SETTINGS["model"],
        base_model_checkpoint_path=str(MODEL_FOLDER),
        backend="jax",
        backend_config=SETTINGS["backend"],
        checkpoints_base=CHECKPOINTS,
        database_url=f"sqlite:///{SCRATCH / 'tinker.db'}",
    )


def prepare_model():
    """Links the model's files into a folder whose config says float32, which SkyRL then uses for adapters too."""
    source = Path(SETTINGS["model"])
    if not source.is_absolute():
        from huggingface_hub import snapshot_download
        from tqdm import tqdm

        class Progress(tqdm):
            def display(self, *_args, **_kwargs):
                if self.unit == "B" and self.total:
                    report(stage="download", loadedBytes=int(self.n), totalBytes=int(self.total))

        patterns = ["model*.safetensors", "config.json", "tokenizer*.json"]
        source = Path(snapshot_download(SETTINGS["model"], allow_patterns=patterns, tqdm_class=Progress))
    weights = list(source.glob("model*.safetensors"))
    if not weights:
        sys.exit(f"{SETTINGS['model']} has no model.safetensors, and the engine reads no other kind of weights.")
    MODEL_FOLDER.mkdir()
    for file in [*weights, *source.glob("tokenizer*.json")]:
        (MODEL_FOLDER / file.name).symlink_to(file)
    config = json.loads((source / "config.json").read_bytes())
    config.pop("torch_dtype", None)
    (MODEL_FOLDER / "config.json").write_text(json.dumps({**config, "dtype": "float32"}))


def list_checkpoints():
    """Fills a new database from the files. A kept one would hold every request, and replay those that a kill left."""
    from skyrl.tinker.db_models import CheckpointDB, CheckpointStatus, ModelDB, SessionDB
    from skyrl.tinker.types import CheckpointType
    from sqlmodel import Session, SQLModel, create_engine

    database = create_engine(engine_config().database_url)
    SQLModel.metadata.create_all(database)
    with Session(database) as session:
        session.add(SessionDB(session_id="earlier", sdk_version="", status="expired"))
        for lora in CHECKPOINTS.glob(f"*/{LORA_FILE}"):
            run = lora.parent
            config = json.loads(lora.read_bytes())
            model = {"base_model": SETTINGS["model"], "lora_config": config, "status": "unloaded"}
            session.add(ModelDB(model_id=run.name, session_id="earlier", request_id=0, **model))
            for kind, folder in [(CheckpointType.TRAINING, run), (CheckpointType.SAMPLER, run / "sampler_weights")]:
                for file in folder.glob("*.tar.gz"):
                    session.add(
                        CheckpointDB(
                            model_id=run.name,
                            checkpoint_id=file.name.removesuffix(".tar.gz"),
                            checkpoint_type=kind,
                            status=CheckpointStatus.COMPLETED,
                            completed_at=datetime.fromtimestamp(file.stat().st_mtime, UTC),
                        )
                    )
        session.commit()


def run_api():
    threading.Thread(target=exit_with_parent, daemon=True).start()
    report(stage="load")
    prepare_model()
    report(stage="load")
    list_checkpoints()

    import uvicorn
    from skyrl.tinker.api import app

    app.state.engine_config = engine_config()
    # SkyRL checks no key, so it gets no port: only this user can open a socket in the scratch folder.
    uvicorn.run(app, uds=SETTINGS["socket"], log_level="warning", timeout_keep_alive=3600)


class LoraConfig:
    """The one thing that the back end takes from PEFT: it writes the description of an adapter."""

    def __init__(self, r, lora_alpha, **_others):
        model = {"peft_type": "LORA", "base_model_name_or_path": SETTINGS["model"]}
        self.description = {**model, "r": r, "lora_alpha": lora_alpha, "target_modules": None}

    def save_pretrained(self, folder):
        (folder / "adapter_config.json").write_text(json.dumps(self.description, indent=2))


def import_with(module, absent, stand_in):
    """Imports a module that imports a package which is not installed. Other libraries must go on finding it absent."""
    sys.modules[absent] = stand_in
    importlib.import_module(module)
    del sys.modules[absent]


class CompileReporter(logging.Handler):
    def emit(self, record):
        if found := re.match(r"JIT compiling for (\w+) seq_len=(\d+)", record.getMessage()):
            report(stage="compile", work=found[1], tokens=int(found[2]))


def length_of(model_input):
    return sum(len(getattr(chunk, "tokens", [])) for chunk in model_input.chunks)


def problem_with(name, model_input, vocabulary, targets=()):
    """JAX gives NaN for an id outside the vocabulary, without an error."""
    if (length := length_of(model_input)) > MAX_TOKENS:
        return f"{name} has {length} tokens, and the local engine takes {MAX_TOKENS} at most"
    tokens = itertools.chain(targets, *(getattr(chunk, "tokens", []) for chunk in model_input.chunks))
    if wrong := [token for token in tokens if not 0 <= token < vocabulary]:
        return f"{name} has the token id {wrong[0]}, and the model has {vocabulary} tokens. Check the tokenizer"
    return None


def flush(path):
    descriptor = os.open(path, os.O_RDONLY)
    os.fsync(descriptor)
    os.close(descriptor)


def run_engine():
    import_with("skyrl.tx.utils.models", "peft", types.SimpleNamespace(LoraConfig=LoraConfig))
    import jax
    from skyrl.tinker.engine import TinkerEngine
    from skyrl.tinker.types import ErrorResponse

    class Engine(TinkerEngine):
        gathered = 0
        grown_at = 0.0

        def find_batchable_sample(self, session):
            """A batch is padded to its full size, so one that starts too early costs as much as a whole one."""
            self.backend.config.sample_max_num_sequences = SAMPLE_BATCH
            requests = super().find_batchable_sample(session)
            samples = [request for _, request in requests.values()]
            count = sum(sample.num_samples for sample in samples)
            if count > self.gathered:
                self.grown_at = time.monotonic()
            self.gathered = count
            if count == 0 or (count < SAMPLE_BATCH and time.monotonic() - self.grown_at < GATHER_SECONDS):
                return {}
            self.gathered = 0
            # One chat message would otherwise pay for a whole batch.
            size = 1 if count <= 2 else SAMPLE_BATCH
            # Scoring a prompt is a single pass, which gains nothing from a large batch.
            if all(sample.prompt_logprobs for sample in samples):
                size = min(size, 4)
            # Each size is compiled anew, so long prompts halve it until they fit.
            while size > 1 and size * max(length_of(sample.prompt) for sample in samples) > MAX_TOKENS:
                size //= 2
            self.backend.config.sample_max_num_sequences = size
            return requests

        def process_sample(self, requests):
            """Memory for a reply's longest length is taken at once, so that is limited too."""
            refused = {}
            for request_id, (_, request) in requests.items():
                request.sampling_params.max_tokens = min(request.sampling_params.max_tokens, MAX_TOKENS)
                if problem := problem_with("The prompt", request.prompt, self.backend.model_config.vocab_size):
                    refused[request_id] = ErrorResponse(error=problem, status="failed")
            return refused | super().process_sample({key: each for key, each in requests.items() if key not in refused})

        def process_forward(self, requests):
            return self.in_pairs(requests, super().process_forward)

        def process_forward_backward(self, requests):
            """One adapter's NaN would spread to all the others, so a pass that gives one is taken back."""
            before = jax.tree.map(jax.numpy.copy, self.backend.accumulated_grads)
            results = self.in_pairs(requests, super().process_forward_backward)
            if all(jax.numpy.isfinite(part).all() for part in jax.tree.leaves(self.backend.accumulated_grads)):
                return results
            self.backend.accumulated_grads = before
            raise ValueError("The gradient is not finite, so it was left out. Check the inputs and the learning rate")

        def in_pairs(self, requests, process):
            """SkyRL pads every datum to the longest. On a CPU, pairs of similar length are as fast for each token."""
            if not all(request.data for _, request in requests.values()):
                return process(requests)
            single = {
                f"{request_id}/{i}": (model_id, request.model_copy(update={"data": [datum]}))
                for request_id, (model_id, request) in requests.items()
                for i, datum in enumerate(request.data)
            }
            lengths = {key: length_of(request.data[0].model_input) for key, (_, request) in single.items()}
            for _, request in single.values():
                [datum] = request.data
                targets = datum.loss_fn_inputs.target_tokens.data
                if problem := problem_with("A datum", datum.model_input, self.backend.model_config.vocab_size, targets):
                    raise ValueError(problem)
            outputs = {}
            for pair in itertools.batched(sorted(single, key=lengths.get), 2):
                # Keeping every activation is a third faster, and takes about 3 MB a token in a small model.
                is_long = lengths[pair[-1]] > SETTINGS["keptTokens"] // 2
                self.backend.model_config.gradient_checkpointing = is_long
                self.backend.model_config.loss_chunk_size = 256 if is_long else 0
                self.backend.config.train_micro_batch_size = 1 if is_long else 2
                outputs |= process({key: single[key] for key in pair})
            results = {}
            for request_id, (_, request) in requests.items():
                parts = [outputs[f"{request_id}/{i}"] for i in range(len(request.data))]
                merged = [part.loss_fn_outputs[0] for part in parts]
                results[request_id] = parts[0].model_copy(update={"loss_fn_outputs": merged})
            return results

        def process_save_weights(self, model_id, request_data):
            return self.keep(model_id, super().process_save_weights(model_id, request_data))

        def process_save_weights_for_sampler(self, model_id, request_data):
            result = super().process_save_weights_for_sampler(model_id, request_data)
            return self.keep(model_id, result) if getattr(result, "path", None) else result

        def keep(self, model_id, result):
            """A run records a checkpoint once it has the result, so by then the files have to be on the disk."""
            if self.backend.has_model(model_id):
                run = CHECKPOINTS / model_id
                if not (run / LORA_FILE).exists():
                    unfinished = run / f"{LORA_FILE}.tmp"
                    unfinished.write_text(self.backend.models[model_id].lora_config.model_dump_json())
                    flush(unfinished)
                    unfinished.rename(run / LORA_FILE)
                for saved in run.rglob(f"{result.path.rpartition('/')[2]}.tar.gz"):
                    for path in [*saved.rglob("*"), saved, saved.parent, run, CHECKPOINTS]:
                        flush(path)
            return result

    logging.getLogger("skyrl").addHandler(CompileReporter())
    engine = Engine(engine_config())
    report(stage="ready")
    engine.run()


sys.stdout = sys.stderr
# It uses torch only for images, which the JAX back end does not read.
import_with("skyrl.backends.renderer", "torch", types.ModuleType("torch"))
# SkyRL starts its engine by repeating the `uv run` command up to `--`, and adding the name of the engine's module.
if "skyrl.tinker.engine" in sys.argv:
    run_engine()
else:
    run_api()
