import { Validations } from 'aws-cdk-lib';
import { Grant, type IGrantable, Policy, PolicyStatement, Role } from 'aws-cdk-lib/aws-iam';

const ID = 'Wildcards';

/** Uses a policy of its own, so that acknowledging our wildcards hides none of the role's others from cdk-nag. */
export function grantOnWildcard(grantee: IGrantable, actions: string[], arn: string): void {
  const principal = grantee.grantPrincipal;
  if (Role.isRole(principal)) policyOf(principal).addStatements(new PolicyStatement({ actions, resources: [arn] }));
  else Grant.addToPrincipal({ grantee, actions, resourceArns: [arn] });
}

function policyOf(role: Role): Policy {
  const existing = role.node.tryFindChild(ID);
  if (existing instanceof Policy) return existing;
  const policy = new Policy(role, ID, { roles: [role] });
  Validations.of(policy).acknowledge({
    id: 'AwsSolutions-IAM5',
    reason: "Neither the objects that hold messages' bodies nor a table's indexes can be listed at synth.",
  });
  return policy;
}
