"""skorch nets as members. Importing this package imports torch."""

from sk_dive._members.skorch.engine import net_trainers
from sk_dive._members.skorch.last_layer import LastLayer
from sk_dive._members.skorch.logs import Place
from sk_dive._members.skorch.outputs import net_outputs
from sk_dive._members.skorch.start import check_net, start_nets

__all__ = [
    "LastLayer",
    "Place",
    "check_net",
    "net_outputs",
    "net_trainers",
    "start_nets",
]
