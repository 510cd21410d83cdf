"""Judges the operator by what the API server shows. It follows the docs, and shares no code with the engine."""

from tests.lifecycle.observer.barrier import binds_below_the_minimum
from tests.lifecycle.observer.devices import binds_without_devices, devices_given_twice, leaked_devices
from tests.lifecycle.observer.harm import deleted_bare_pods, jobs_that_we_failed
from tests.lifecycle.observer.holds import room_held_for_nobody
from tests.lifecycle.observer.progress import gangs_that_could_start

# Each takes a whole history, as a list of `state.Moment`, and yields a resourceVersion and a text for each violation.
ALWAYS = {
    "no bind leaves a gang below its minimum": binds_below_the_minimum,
    "no bare pod is deleted": deleted_bare_pods,
    "no Job fails by the operator's doing": jobs_that_we_failed,
    "no device is given twice": devices_given_twice,
    "no pod is bound without its devices": binds_without_devices,
}

# Each takes a `state.State` and yields a text for each thing that the operator has yet to do.
AT_REST = {
    "a gang for which there is room gets going": gangs_that_could_start,
    "no room stays held for nobody": room_held_for_nobody,
    "no device stays allocated for nobody": leaked_devices,
}
