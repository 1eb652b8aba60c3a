"""What Ray's autoscaler has concluded, from the report that `ray status` reads.

Ray has no public call for it. Without a report, a job just waits for what it asked.
"""

from typing import Any


def is_present() -> bool:
    report = _report()
    if report is None or not report.autoscaling_state.autoscaler_state_version:
        return False
    # A cluster that was started by hand reports too, but its nodes belong to no provider.
    return any(node.instance_id for node in report.cluster_resource_state.node_states)


def refuses(group: Any) -> bool:
    """Whether no node that it may still start would make room for this placement group."""
    refused = _report().autoscaling_state.infeasible_gang_resource_requests
    return any(request.details.startswith(group.id.hex()) for request in refused)


def _report() -> Any:
    import ray
    from ray.autoscaler.v2.sdk import GcsClient, GetClusterStatusReply

    if ray.util.client.ray.is_connected():
        return None
    client = GcsClient(ray.get_runtime_context().gcs_address)
    return GetClusterStatusReply.FromString(client.get_cluster_status(timeout_s=60))
