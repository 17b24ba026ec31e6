# Laid over tests/tofu/eks.tf, so that it makes just what Meshwright makes for the cluster of eks-istio.yaml.

resource "aws_eks_cluster" "main" {
  deletion_protection = false
  access_config {
    authentication_mode                         = "API"
    bootstrap_cluster_creator_admin_permissions = true
  }
}

resource "aws_iam_role" "main" {
  for_each = { cluster = "eks", nodes = "ec2" }
}

resource "aws_iam_role" "storage" {
  count = 0
}

resource "aws_eks_addon" "storage" {
  count                    = 0
  service_account_role_arn = null
}

resource "aws_eks_fargate_profile" "jobs" {
  count                  = 0
  pod_execution_role_arn = aws_iam_role.main["nodes"].arn
}
