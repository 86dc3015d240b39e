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
LORA_FILE = "lora.json"
# How long a batch that is not full waits for one more sample.
GATHER_SECONDS = 0.5
SAMPLE_BATCH = 16
TRAIN_BATCH = 8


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


def batch_size(inputs, most):
    """How many of these inputs fit in memory at once. It is a power of two, because each size is compiled anew."""
    longest = max(sum(len(getattr(chunk, "tokens", [])) for chunk in each.chunks) for each in inputs)
    while most > 1 and most * longest > SETTINGS["batchTokens"]:
        most //= 2
    return most


def flush(path):
    descriptor = os.open(path, os.O_RDONLY)
    os.fsync(descriptor)
    os.close(descriptor)


def run_engine():
    import_with("skyrl.tx.utils.models", "peft", types.SimpleNamespace(LoraConfig=LoraConfig))
    from skyrl.tinker.engine import TinkerEngine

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
            size = 1 if count <= 2 else batch_size([sample.prompt for sample in samples], SAMPLE_BATCH)
            self.backend.config.sample_max_num_sequences = size
            return requests

        def process_batch_requests(self, requests, *others, **options):
            data = [datum for _, request in requests.values() for datum in getattr(request, "data", [])]
            if data:
                inputs = [datum.model_input for datum in data]
                self.backend.config.train_micro_batch_size = batch_size(inputs, TRAIN_BATCH)
            super().process_batch_requests(requests, *others, **options)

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
