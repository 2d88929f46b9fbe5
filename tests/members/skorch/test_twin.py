from sk_dive._members.skorch.twin import twin
from tests.members.skorch.zoo import MLP, make_net


def test_a_twin_shares_all_but_its_changes_and_leaves_the_net_as_it_was():
    net, module = make_net().initialize(), MLP()
    before = dict(vars(net))
    other = twin(net, module_=module, batch_size=3)
    assert type(other) is type(net)
    assert (other.module_, other.batch_size) == (module, 3)
    assert other.optimizer_ is net.optimizer_
    assert vars(net) == before
