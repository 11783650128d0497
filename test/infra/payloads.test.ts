import { Duration, Stack, Validations } from 'aws-cdk-lib';
import { AccountRootPrincipal, PolicyStatement, Role } from 'aws-cdk-lib/aws-iam';
import { Key } from 'aws-cdk-lib/aws-kms';
import { Bucket } from 'aws-cdk-lib/aws-s3';
import { AwsSolutionsChecks } from 'cdk-nag';
import { BundledFunction, TransactionalProducer } from 'sqs-once/cdk';
import { describe, expect, it } from 'vitest';
import { PAYLOAD_PREFIXES } from '../../lib/outbox/payload-objects.js';
import {
  entry,
  env,
  environmentOf,
  grantsOf,
  manifestsOf,
  resourceOf,
  seenFrom,
  setUp,
  table,
  templateOf,
  text,
} from './support.js';

const expiriesOf = ({ payloadBucket }) =>
  Object.fromEntries(
    resourceOf(payloadBucket).Properties.LifecycleConfiguration.Rules.map((it) => [it.Prefix, it.ExpirationInDays]),
  );

describe('a store with payloads', () => {
  const { stack, store, consumer } = setUp(() => ({ payloads: true }));
  const payments = consumer();
  const bucket = store.payloadBucket;

  it('has a private, encrypted and retained bucket', () => {
    expect(resourceOf(bucket)).toMatchObject({
      DeletionPolicy: 'Retain',
      Properties: {
        BucketEncryption: {
          ServerSideEncryptionConfiguration: [{ ServerSideEncryptionByDefault: { SSEAlgorithm: 'AES256' } }],
        },
        PublicAccessBlockConfiguration: {
          BlockPublicAcls: true,
          BlockPublicPolicy: true,
          IgnorePublicAcls: true,
          RestrictPublicBuckets: true,
        },
      },
    });
  });

  it('denies it to callers without TLS, for as long as it exists', () => {
    const denial = { Effect: 'Deny', Action: 's3:*', Condition: { Bool: { 'aws:SecureTransport': 'false' } } };
    expect(resourceOf(bucket.policy)).toMatchObject({
      DeletionPolicy: 'Retain',
      Properties: { PolicyDocument: { Statement: [denial] } },
    });
  });

  it("keeps objects a month past the default life of a producer's record", () => {
    expect(expiriesOf(store)).toEqual({ [PAYLOAD_PREFIXES.messages]: 90, [PAYLOAD_PREFIXES.waiting]: 490 });
  });

  it('names the bucket to its consumer once', () => {
    expect(environmentOf(payments.function).ONCE_PAYLOAD_BUCKET).toEqual(stack.resolve(bucket.bucketName));
    expect(environmentOf(payments.function)).not.toHaveProperty('ONCE_PAYLOAD_BUCKETS');
  });
});

describe('payloads under keys, with the store in another stack', () => {
  const { app, stack: state, store, consumer } = setUp((s) => ({ payloads: true, encryptionKey: new Key(s, 'Key') }));
  const service = new Stack(app, 'Service', { env });
  const uploads = new Bucket(service, 'Uploads', { encryptionKey: new Key(service, 'UploadsKey') });
  const payloadBuckets = [uploads, Bucket.fromBucketName(service, 'Partner', 'partner')];
  const payments = consumer({ payloadBuckets, replayWindow: Duration.hours(100 * 24 + 1) }, service);
  consumer({ consumerName: 'brief', replayWindow: Duration.days(1) }, service, 'Brief');
  const api = new BundledFunction(service, 'Api', { entry });
  new TransactionalProducer(service, 'Checkout', { producerName: 'checkout', store, function: api });
  const operator = new Role(service, 'Operator', { assumedBy: new AccountRootPrincipal() });
  payments.grantRedrive(operator);

  const onS3 = (stack, role) =>
    Object.fromEntries(Object.entries(grantsOf(stack, role)).filter(([, [action]]) => action.startsWith('s3:')));
  const reading = (arn) => ({ [arn]: ['s3:ListBucket'], [`${arn}/*`]: ['s3:GetObject'] });
  const writing = (arn) => ({ [arn]: ['s3:ListBucket'], [`${arn}/sqs-once/*`]: ['s3:GetObject', 's3:PutObject'] });
  const seen = (token) => seenFrom(service, token);
  const readingAll = () => ({
    ...reading(seen(store.payloadBucket.bucketArn)),
    ...reading(seen(uploads.bucketArn)),
    ...reading('arn:<AWS::Partition>:s3:::partner'),
  });

  it('follows the consumer that remembers longest, without depending on its stack', () => {
    expect(expiriesOf(store)).toEqual({ 'sqs-once/messages/': 130 + 30, 'sqs-once/waiting/': 130 + 430 });
    expect(JSON.stringify(templateOf(state))).not.toContain('Fn::ImportValue');
    expect(state.dependencies).toEqual([]);
  });

  it('lets a consumer read every bucket and write under our prefix alone', () => {
    expect(onS3(service, payments.function.role)).toEqual({
      ...readingAll(),
      ...writing(seen(store.payloadBucket.bucketArn)),
    });
    expect(text(environmentOf(payments.function).ONCE_PAYLOAD_BUCKETS)).toBe(`${seen(uploads.bucketName)},partner`);
  });

  it('lets a producer and the sweeper use our prefix', () => {
    expect(onS3(service, api.role)).toEqual(writing(seen(store.payloadBucket.bucketArn)));
    expect(text(environmentOf(api).ONCE_PAYLOAD_BUCKET)).toBe(seen(store.payloadBucket.bucketName));
    expect(onS3(state, store.sweeper.role)).toEqual(writing(seenFrom(state, store.payloadBucket.bucketArn)));
  });

  it('lets an operator read, and tells the command where', () => {
    expect(onS3(service, operator)).toEqual(readingAll());
    expect(manifestsOf(service).find(({ name }) => name === 'payments').payloadBuckets).toEqual([
      seen(store.payloadBucket.bucketName),
      seen(uploads.bucketName),
      'partner',
    ]);
  });

  it('uses and grants the keys', () => {
    const [rule] = resourceOf(store.payloadBucket).Properties.BucketEncryption.ServerSideEncryptionConfiguration;
    expect(rule.ServerSideEncryptionByDefault.KMSMasterKeyID).toEqual(state.resolve(store.table.encryptionKey.keyArn));
    for (const role of [payments.function.role, operator]) {
      expect(grantsOf(service, role)[seen(uploads.encryptionKey.keyArn)]).toEqual(['kms:Decrypt']);
    }
  });
});

it("passes cdk-nag, which still sees a wildcard of the user's own", () => {
  const synth = (spoil?) => {
    const { app, consumer } = setUp(() => ({ payloads: true }));
    const service = new Stack(app, 'Service', { env });
    const tables = {
      ACCOUNTS_TABLE: table(service, 'Accounts', {
        pointInTimeRecoverySpecification: { pointInTimeRecoveryEnabled: true },
      }),
    };
    const payments = consumer({ tables }, service);
    spoil?.(payments.function);
    Validations.of(app).addPlugins(new AwsSolutionsChecks(app));
    Validations.of(app).acknowledge({ id: 'AwsSolutions::AwsSolutions-L1', reason: 'As in the shop.' });
    return app.synth();
  };
  const wildcard = new PolicyStatement({ actions: ['s3:GetObject'], resources: ['*'] });
  expect(synth().stacks).toHaveLength(2);
  expect(() => synth((lambda) => lambda.addToRolePolicy(wildcard))).toThrow(/IAM5\[Resource::\*\]/);
});
