"""Steps that run inside a test's machine, against its moto server."""

from pathlib import Path

import boto3
import yaml
from cluster_files import CLUSTER


def upload(folder, bucket):
    s3 = boto3.client("s3")
    s3.create_bucket(Bucket=bucket)
    for file in filter(Path.is_file, Path(folder).rglob("*")):
        s3.upload_file(str(file), bucket, str(file.relative_to(folder)))


def launch_each_node_type():
    """As `ray up` and the autoscaler do, short of ssh. Returns the instances, and leaves the head running."""
    from ray.autoscaler._private.aws.node_provider import AWSNodeProvider
    from ray.autoscaler.sdk import bootstrap_config

    config = yaml.safe_load((CLUSTER / "autoscaler.yaml").read_text())
    aws = boto3.Session(region_name=config["provider"]["region"])
    aws.client("cloudformation").create_stack(
        StackName="paprika",
        TemplateBody=(CLUSTER / "aws-roles.yaml").read_text(),
        Parameters=[{"ParameterKey": "Bucket", "ParameterValue": "my-bucket"}],
        Capabilities=["CAPABILITY_NAMED_IAM"],
    )
    config = bootstrap_config(config, no_config_cache=True)
    Path.home().joinpath("ray_bootstrap_config.yaml").write_text(yaml.safe_dump(config))

    provider, launched = AWSNodeProvider(config["provider"], config["cluster_name"]), {}
    for name, node_type in config["available_node_types"].items():
        kind = "head" if name == config["head_node_type"] else "worker"
        tags = {"ray-node-type": kind, "ray-user-node-type": name, "ray-node-status": "up-to-date"}
        [instance] = provider.create_node(node_type["node_config"], tags, 1).values()
        profile = instance.iam_instance_profile["Arn"].rpartition("/")[2]
        launched[name] = {"id": instance.id, "profile": profile, "resources": node_type["resources"]}
        if kind == "worker":
            provider.terminate_node(instance.id)
    return launched
