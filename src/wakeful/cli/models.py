"""`wakeful models`."""

import json
from dataclasses import asdict

from wakeful.api.catalogue import CATALOGUE
from wakeful.cli.commands import ModelsCommand
from wakeful.cli.outputs import print_text
from wakeful.errors import ModelError, OptionError
from wakeful.models.language import FAMILIES
from wakeful.recognizers import registry
from wakeful.recognizers.family import ModelRole
from wakeful.system.sizes import describe_size
from wakeful.weights import stored
from wakeful.weights.packed import cache_folder


def run(command: ModelsCommand) -> None:
    if command.available:
        if command.remove or command.clear_cache:
            raise OptionError("--available only lists; it cannot be used with a removal")
        offers = json.dumps(list(map(asdict, CATALOGUE)), indent=2)
        print_text(f"{offers}\n" if command.as_json else _catalogue())
        return
    # Other programs share the download cache, and their models are left alone.
    kinds = [*registry.FAMILIES, *FAMILIES]
    everything = stored.stored_models(command.model_dir)
    models = {
        m.name: m
        for m in everything
        if m.config.get("model_type") in kinds
        or registry.speech_language_family(m.config, ModelRole.CHAT)
    }
    names = list(dict.fromkeys(registry.short_names().get(name, name) for name in command.remove))
    if unknown := [name for name in names if name not in models]:
        raise ModelError(f"{unknown[0]} is not among the downloads that `wakeful models` lists")
    for name in names:
        freed = stored.remove(*models[name].made, models[name].folder)
        print_text(f"removed {name}: {describe_size(freed)}\n")
    if command.clear_cache:
        print_text(f"cleared the cache: {describe_size(stored.remove(*stored.made_files()))}\n")
    if not (names or command.clear_cache):
        _show_sizes(models, command.as_json)


def _catalogue() -> str:
    rows = [("Model", "Kind", "Download", "Languages", "Good for")]
    rows += [
        (o.model, o.kind, describe_size(o.download_bytes), o.languages, o.good_for)
        for o in CATALOGUE
    ]
    return "".join("{:<37}{:<9}{:>8}  {:<13}{}\n".format(*row) for row in rows)


def _show_sizes(models: dict[str, stored.Stored], as_json: bool) -> None:
    rows, lines = [], []
    for name, model in models.items():
        downloaded, cached = stored.size_of(model.folder), stored.size_of(*model.made)
        rows.append({"model": name, "downloaded_bytes": downloaded, "cached_bytes": cached})
        sizes = f"{describe_size(downloaded):>10} downloaded{describe_size(cached):>10} cached"
        lines.append(f"{name:<44}{sizes}")
    if as_json:
        return print_text(json.dumps(rows, indent=2) + "\n")
    whole = f"{cache_folder()} holds {describe_size(stored.size_of(*stored.made_files()))} in all."
    here = ["On this machine:", *lines] if lines else ["No model has been downloaded."]
    return print_text("\n".join([_catalogue(), *here, whole, ""]))
