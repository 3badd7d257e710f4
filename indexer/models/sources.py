"""From a model's name to its files: which layout a folder or a hub repository has."""

import dataclasses
from functools import partial
from pathlib import Path

from indexer.encode.conversion import CONFIG_FILE
from indexer.models import open_clip_files, timm_files
from indexer.models.hub import Hub
from indexer.models.model_files import ModelFiles, RefusedError
from indexer.models.transformers_files import transformers_files, unsupported
from indexer.report.errors import ModelError
from indexer.spec.model_names import FALLBACK_MODEL, HUB_PREFIX, LOCAL_PREFIX, TIMM_PREFIX, is_listed

_CONFIG = "config.json"


def local_files(name: str) -> ModelFiles:
    folder = Path(name.removeprefix(TIMM_PREFIX).removeprefix(LOCAL_PREFIX))
    if not folder.is_dir():
        raise ModelError(f"The model folder {folder} does not exist. Put it back, or choose another --model.")
    if name.startswith(TIMM_PREFIX):
        return timm_files.in_folder(folder)
    if (folder / CONFIG_FILE).is_file():
        return open_clip_files.in_folder(folder)
    if not (folder / _CONFIG).is_file():
        raise ModelError(f"{folder} has no {CONFIG_FILE} and no {_CONFIG}. Name a folder that holds a model.")

    def find(file: str) -> Path | None:
        return folder / file if (folder / file).is_file() else None

    def require(file: str) -> Path:
        raise ModelError(f"{folder} gives no {file}. Put it there, or choose another --model.")

    return transformers_files(str(folder), folder / _CONFIG, find, require, folder)


def download_files(name: str, hub: Hub) -> ModelFiles:
    if name.startswith(TIMM_PREFIX):
        files = timm_files.on_hub(name.removeprefix(TIMM_PREFIX), hub)
    elif is_listed(name):
        files = open_clip_files.listed(name, hub)
    else:
        files = _in_repository(name.removeprefix(HUB_PREFIX), hub)
    return dataclasses.replace(files, revisions=hub.revisions)


def _in_repository(repo: str, hub: Hub) -> ModelFiles:
    """Of a repository that has both layouts, open_clip's is used."""
    if repo != FALLBACK_MODEL and (config := hub.find(repo, CONFIG_FILE)):
        return open_clip_files.in_repository(repo, config, hub)
    try:
        config = hub.fetch(repo, _CONFIG)
    except RefusedError as error:
        if error.is_absent:
            raise unsupported(repo, f"a repository with no {CONFIG_FILE} and no {_CONFIG}") from error
        raise
    return transformers_files(repo, config, partial(hub.find, repo), partial(hub.fetch, repo))
