import { ACCOUNT, arnOf } from '../local/identity.js';
import type { Wire } from '../local/index.js';

/** What `Ref` gives for a resource, and `Fn::GetAtt` by attribute name. */
type References = { readonly Ref: string } & Readonly<Record<string, string>>;

interface Naming {
  /** The property that holds a name of the user's choice. */
  readonly property?: string;
  references(name: string, own: (property: string) => string, endpoint: string): References;
}

const LONGEST_NAME = 64;

const table: Naming = {
  property: 'TableName',
  references: (name) => ({ Ref: name, Arn: arnOf('dynamodb', `table/${name}`) }),
};

/** A version or an alias runs the function's only code, so its ARN keeps no qualifier. */
const qualified: Naming = { references: (_name, own) => ({ Ref: functionArn(own('FunctionName')), Version: '1' }) };

const NAMING: Readonly<Record<string, Naming>> = {
  'AWS::DynamoDB::Table': table,
  'AWS::DynamoDB::GlobalTable': table,
  'AWS::SQS::Queue': {
    property: 'QueueName',
    references(name, _own, endpoint) {
      const url = queueUrl(endpoint, name);
      return { Ref: url, QueueUrl: url, QueueName: name, Arn: arnOf('sqs', name) };
    },
  },
  'AWS::SNS::Topic': {
    property: 'TopicName',
    references: (name) => ({ Ref: arnOf('sns', name), TopicArn: arnOf('sns', name), TopicName: name }),
  },
  'AWS::Events::EventBus': {
    property: 'Name',
    references: (name) => ({ Ref: name, Name: name, Arn: arnOf('events', `event-bus/${name}`) }),
  },
  'AWS::S3::Bucket': { property: 'BucketName', references: (name) => ({ Ref: name, Arn: bucketArn(name) }) },
  'AWS::Lambda::Function': { property: 'FunctionName', references: (name) => ({ Ref: name, Arn: functionArn(name) }) },
  'AWS::Lambda::Alias': qualified,
  'AWS::Lambda::Version': qualified,
  'AWS::IAM::Role': {
    property: 'RoleName',
    references: (name) => ({ Ref: name, Arn: `arn:aws:iam::${ACCOUNT}:role/${name}` }),
  },
  'AWS::IAM::ManagedPolicy': { references: (name) => ({ Ref: `arn:aws:iam::${ACCOUNT}:policy/${name}` }) },
};

/** The same in every run, and without CDK's hash where that leaves it unique, since people type these names. */
export function physicalName(
  stackName: string,
  logicalId: string,
  resources: Wire,
  own: (property: string) => string | undefined,
): string {
  const property = NAMING[resources[logicalId].Type]?.property;
  const chosen = property && own(property);
  if (chosen) return chosen;

  const withoutHash = (id: string): string => id.replace(/(?<=.)[0-9A-F]{8}$/, '');
  const isUnique = Object.keys(resources).every((id) => id === logicalId || withoutHash(id) !== withoutHash(logicalId));
  const short = `${stackName}-${withoutHash(logicalId)}`;
  const name = isUnique && short.length <= LONGEST_NAME ? short : `${stackName}-${logicalId}`.slice(-LONGEST_NAME);
  if (resources[logicalId].Type === 'AWS::S3::Bucket') return name.toLowerCase().slice(-63).replace(/^-+/, '');
  return String(own('FifoQueue') ?? own('FifoTopic')) === 'true' ? `${name}.fifo` : name;
}

/** A resource that does not run here still gets a name and an ARN, for those who mention it. */
export function referencesOf(type: string, ...args: Parameters<Naming['references']>): References {
  const [name] = args;
  const service = type.split('::')[1]?.toLowerCase() ?? 'custom';
  return NAMING[type]?.references(...args) ?? { Ref: name, Arn: arnOf(service, name) };
}

export function queueUrl(endpoint: string, nameOrArn: string): string {
  return `${endpoint}/${ACCOUNT}/${nameOrArn.split(':').at(-1)}`;
}

export function bucketArn(name: string): string {
  return `arn:aws:s3:::${name}`;
}

export function functionName(nameOrArn: string): string {
  return nameOrArn.replace(/^.*:function:/, '').replace(/:.*/, '');
}

function functionArn(nameOrArn: string): string {
  return arnOf('lambda', `function:${functionName(nameOrArn)}`);
}
