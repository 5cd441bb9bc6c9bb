"""A plan whose data is a made-up network, which is kept in the cache."""

from quantscore.backtesting.cache import Cache, Entry, digest, own_code
from quantscore.backtesting.plan import Data, Plan
from quantscore.frames.sources import file_digest
from quantscore.options import Simulating


def with_defaults(data: Data) -> Data:
    """The network's own zone, holidays and delays, where the plan gives none."""
    from quantscore.simulation.files import DATA_KEYS

    return Data.model_validate(DATA_KEYS | {name: getattr(data, name) for name in data.model_fields_set})


def with_network(plan: Plan, cache: Cache) -> Plan:
    """The same plan, pointed at the network's files."""
    from quantscore.simulation.files import write_network
    from quantscore.simulation.network import Network

    data = plan.data
    size = vars(Simulating(**data.simulate or {}))
    network = Network(**size | {"members": 0} if data.perfect_weather else size)
    key = digest(own_code("simulation/*.py"), network)
    folder = cache.folder.resolve() / f"network-{key[:16]}"
    names = ["load.parquet", "weather.parquet", "sites.csv", *["weather_forecast.parquet"] * bool(network.members)]
    files = {name.partition(".")[0]: folder / name for name in names} | {"exclude": folder / "events.csv"}

    def digests() -> dict[str, str]:
        return {name: file_digest(path) for name, path in files.items() if path.is_file()}

    if not (entry := cache.get(key)) or entry.facts != digests():
        write_network(network, folder)
        cache.put(key, Entry(digests()))
    paths = {name: str(path) for name, path in files.items()} | {"perfect_weather": not network.members}
    return plan.model_copy(update={"data": data.model_copy(update=paths | {"simulate": None})})
