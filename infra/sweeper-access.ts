import { RemovalPolicy, Resource, Stack } from 'aws-cdk-lib';
import {
  type AddToPrincipalPolicyResult,
  ArnPrincipal,
  type IRole,
  Policy,
  type PolicyStatement,
} from 'aws-cdk-lib/aws-iam';
import { CfnParameter } from 'aws-cdk-lib/aws-ssm';
import type { Construct } from 'constructs';
import { digest } from '../lib/message/fingerprint.js';
import type { Target } from './destinations.js';
import type { MessageStore } from './message-store.js';
import { othersInApp, refuse } from './refusals.js';

// A role's inline policies share 10,240 characters, and one of these statements takes up to about 235.
const MOST_STATEMENTS = 40;
const PAYLOAD_STATEMENTS = 2;

/**
 * Lets a store's sweeper send to one destination.
 *
 * The policy lives in the publisher's stack, because the store's stack must not refer to the stacks that use it.
 * It is retained with the table: a message in the outbox stays sendable after its destination is re-pointed or its
 * publisher is removed.
 */
class SweeperAccess extends Policy {
  readonly store: MessageStore;

  constructor(stack: Stack, id: string, store: MessageStore, target: Target) {
    const role = store.sweeper.role as IRole;
    const isKept = store.removalPolicy !== RemovalPolicy.DESTROY;
    // Policies of one name overwrite each other, and CDK's default name repeats from stack to stack.
    const name = isKept ? freshName(stack, id) : shortHash(stack.node.addr, id);
    super(stack, id, { roles: [role], policyName: `send-${name}` });
    this.store = store;
    this.applyRemovalPolicy(isKept ? RemovalPolicy.RETAIN_ON_UPDATE_OR_DELETE : RemovalPolicy.DESTROY);
    target.grantSend(new RoleThroughPolicy(role, this));
  }
}

/**
 * CloudFormation refuses to create a policy under the name of one that was left behind. It gives a nameless parameter,
 * which costs nothing and is not retained, a new random name each time the policy comes back.
 */
function freshName(stack: Stack, id: string): string {
  const value = "This parameter's generated name is part of the name of a policy on the role of sqs-once's sweeper.";
  return new CfnParameter(stack, `NameOf${id}`, { type: 'String', value }).ref;
}

/** The role as resource policies see it, with its own statements going to a policy of our choice. */
class RoleThroughPolicy extends ArnPrincipal {
  override readonly principalAccount: string | undefined;
  private readonly policy: Policy;

  constructor(role: IRole, policy: Policy) {
    super(role.roleArn);
    this.principalAccount = role.principalAccount;
    this.policy = policy;
  }

  override addToPrincipalPolicy(statement: PolicyStatement): AddToPrincipalPolicyResult {
    this.policy.addStatements(statement);
    return { statementAdded: true, policyDependable: this.policy };
  }
}

export function grantSweeper(scope: Construct, store: MessageStore, target: Target): void {
  const stack = Stack.of(scope);
  // An import keeps its construct when it is re-pointed, so only its ARN tells the new destination from the old.
  const destination = Resource.isOwnedResource(target.resource) ? target.resource.node.addr : stack.resolve(target.arn);
  const id = `SweeperAccess${shortHash(store.node.addr, destination)}`;
  if (stack.node.tryFindChild(id)) return;

  const access = new SweeperAccess(stack, id, store, target);
  const statements = [access, ...othersInApp(access, SweeperAccess).filter((other) => other.store === store)]
    .map(({ document }) => document.statementCount)
    .reduce((sum, count) => sum + count);
  const room = MOST_STATEMENTS - (store.payloadBucket ? PAYLOAD_STATEMENTS : 0);
  if (statements > room) {
    refuse(
      scope,
      `The sweeper of ${store.node.path} would need ${statements} grants for destinations and their keys, and its ` +
        `role has room for ${room}. Give new consumers and producers a second MessageStore.`,
    );
  }
}

function shortHash(...parts: unknown[]): string {
  return Buffer.from(digest(JSON.stringify(parts)), 'base64url').toString('hex', 0, 6);
}
