# The two instance profiles of autoscaler.yaml, as a CloudFormation template.
AWSTemplateFormatVersion: "2010-09-09"
Parameters:
  Bucket:
    Type: String
    Description: The S3 bucket that holds the inputs and the output

Resources:
  UseBucket:
    Type: AWS::IAM::ManagedPolicy
    Properties:
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Effect: Allow
            Action: [s3:ListBucket, s3:GetObject, s3:PutObject, s3:DeleteObject, s3:AbortMultipartUpload]
            Resource:
              - Fn::Sub: arn:${AWS::Partition}:s3:::${Bucket}
              - Fn::Sub: arn:${AWS::Partition}:s3:::${Bucket}/*

  RunWorkers:
    Type: AWS::IAM::ManagedPolicy
    Properties:
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Effect: Allow
            Action: [ec2:DescribeInstances, ec2:DescribeInstanceTypes, ec2:RunInstances]
            Resource: "*"
          - Effect: Allow
            Action: ec2:CreateTags
            Resource: "*"
            Condition:
              StringEquals: {ec2:CreateAction: RunInstances}
          - Effect: Allow
            Action: [ec2:CreateTags, ec2:TerminateInstances]
            Resource: "*"
            Condition:
              StringEquals: {ec2:ResourceTag/ray-cluster-name: paprika}  # autoscaler.yaml's cluster_name
          - Effect: Allow
            Action: ssm:GetParameters  # to look up the machine image
            Resource:
              Fn::Sub: arn:${AWS::Partition}:ssm:*::parameter/aws/service/*
          - Effect: Allow
            Action: iam:PassRole  # the role that Ray would make lacks this, and so could start no worker
            Resource:
              Fn::GetAtt: [WorkerRole, Arn]

  WorkerRole:
    Type: AWS::IAM::Role
    Properties:
      AssumeRolePolicyDocument:
        Version: "2012-10-17"
        Statement:
          - {Effect: Allow, Action: sts:AssumeRole, Principal: {Service: ec2.amazonaws.com}}
      ManagedPolicyArns: [{Ref: UseBucket}]

  HeadRole:
    Type: AWS::IAM::Role
    Properties:
      AssumeRolePolicyDocument:
        Version: "2012-10-17"
        Statement:
          - {Effect: Allow, Action: sts:AssumeRole, Principal: {Service: ec2.amazonaws.com}}
      ManagedPolicyArns: [{Ref: UseBucket}, {Ref: RunWorkers}]

  WorkerProfile:
    Type: AWS::IAM::InstanceProfile
    Properties:
      InstanceProfileName: paprika-worker
      Roles: [{Ref: WorkerRole}]

  HeadProfile:
    Type: AWS::IAM::InstanceProfile
    Properties:
      InstanceProfileName: paprika-head
      Roles: [{Ref: HeadRole}]
