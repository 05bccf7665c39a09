"""An experiment's loss around a network of the test's own."""

from lightning_ctx import DetectionData, create_module


def module_around(name, network, **settings):
    module = create_module(name, DetectionData.synthetic(scenes=10), **settings)
    module.network = network
    return module
