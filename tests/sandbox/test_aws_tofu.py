"""The sandbox's EKS satisfies a client that we did not write."""

import pytest

from harness.cloud import Cloud
from harness.tofu import Tofu

CONFIGURATION = """
terraform {
  required_providers {
    aws = { source = "registry.terraform.io/hashicorp/aws" }
  }
}
resource "aws_vpc" "one" {
  cidr_block           = "10.0.0.0/16"
  enable_dns_hostnames = true
}
resource "aws_subnet" "zone" {
  for_each          = { a = "10.0.0.0/20", b = "10.0.16.0/20" }
  vpc_id            = aws_vpc.one.id
  availability_zone = "us-west-2${each.key}"
  cidr_block        = each.value
}
resource "aws_iam_role" "cluster" {
  name = "cluster"
  assume_role_policy = jsonencode({
    Version   = "2012-10-17"
    Statement = [{ Effect = "Allow", Action = "sts:AssumeRole", Principal = { Service = "eks.amazonaws.com" } }]
  })
}
resource "aws_iam_role_policy_attachment" "cluster" {
  role       = aws_iam_role.cluster.name
  policy_arn = "arn:aws:iam::aws:policy/AmazonEKSClusterPolicy"
}
resource "aws_eks_cluster" "one" {
  name       = "one"
  version    = "1.35"
  role_arn   = aws_iam_role.cluster.arn
  tags       = { purpose = "proof" }
  depends_on = [aws_iam_role_policy_attachment.cluster]
  vpc_config {
    subnet_ids = [for subnet in aws_subnet.zone : subnet.id]
  }
}
output "vpc" {
  value = aws_vpc.one.id
}
"""


@pytest.fixture
def cloud(sandbox):
    cloud = Cloud(sandbox, light=True, time_scale=0.001)
    yield cloud
    cloud.close()


def test_opentofu_creates_reads_back_and_destroys_an_eks_cluster(cloud, tmp_path):
    tofu = Tofu(tmp_path, cloud, CONFIGURATION)
    outputs = tofu.apply()
    cluster = cloud.aws("eks").describe_cluster(name="one")["cluster"]
    assert (cluster["status"], cluster["version"], cluster["tags"]) == ("ACTIVE", "1.35", {"purpose": "proof"})
    assert cluster["resourcesVpcConfig"]["vpcId"] == outputs["vpc"]
    assert "No changes." in tofu.run("plan")
    tofu.run("destroy", "-auto-approve")
    assert cloud.inventory() == []
