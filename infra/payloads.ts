import { Duration, Lazy, type RemovalPolicy, Validations } from 'aws-cdk-lib';
import { Grant, type IGrantable } from 'aws-cdk-lib/aws-iam';
import type { IKey } from 'aws-cdk-lib/aws-kms';
import { BlockPublicAccess, Bucket, BucketEncryption, type IBucket } from 'aws-cdk-lib/aws-s3';
import type { Construct } from 'constructs';
import { grantOnWildcard } from './wildcards.js';

const PREFIX = 'sqs-once/';
const DAY_SECONDS = 86_400;
const MARGIN_DAYS = 30;
/** A timer may be set a year ahead, and a half message may wait as long for its operator. */
const WAITING_DAYS = 400;

interface BucketSettings {
  readonly encryptionKey: IKey | undefined;
  readonly removalPolicy: RemovalPolicy;
  /** How long a message may be in use. It is asked at synth, when all consumers are known. */
  messageSeconds(): number;
}

export function createPayloadBucket(scope: Construct, settings: BucketSettings): Bucket {
  const { encryptionKey, removalPolicy, messageSeconds } = settings;
  const expiry = (folder: string, days: number): { prefix: string; expiration: Duration } => ({
    prefix: `${PREFIX}${folder}/`,
    expiration: Duration.days(Lazy.uncachedNumber({ produce: () => Math.ceil(messageSeconds() / DAY_SECONDS) + days })),
  });
  const bucket = new Bucket(scope, 'Payloads', {
    blockPublicAccess: BlockPublicAccess.BLOCK_ALL,
    encryption: encryptionKey ? BucketEncryption.KMS : BucketEncryption.S3_MANAGED,
    encryptionKey,
    bucketKeyEnabled: encryptionKey && true,
    enforceSSL: true,
    removalPolicy,
    lifecycleRules: [expiry('messages', MARGIN_DAYS), expiry('waiting', MARGIN_DAYS + WAITING_DAYS)],
  });
  // Otherwise a bucket that outlives its stack would be open to callers without TLS.
  bucket.policy?.applyRemovalPolicy(removalPolicy);
  Validations.of(bucket).acknowledge({
    id: 'AwsSolutions-S1',
    reason: 'The bucket holds message bodies, whose reads are no more logged in a queue. CloudTrail can log both.',
  });
  return bucket;
}

/** Any key may be read, since AWS's extended clients choose their own. */
export function grantReadPayloads(bucket: IBucket, grantee: IGrantable): void {
  bucket.encryptionKey?.grantDecrypt(grantee);
  grantObjects(bucket, grantee, ['s3:GetObject'], '*');
}

/** It includes reading, since a payload that waits in the outbox is copied onto itself to renew its life. */
export function grantWritePayloads(bucket: IBucket, grantee: IGrantable): void {
  bucket.encryptionKey?.grant(grantee, 'kms:Decrypt', 'kms:GenerateDataKey');
  grantObjects(bucket, grantee, ['s3:GetObject', 's3:PutObject'], `${PREFIX}*`);
}

function grantObjects(bucket: IBucket, grantee: IGrantable, actions: string[], keys: string): void {
  // Without this, S3 answers 403 for a missing object, which would pass for a failure that a retry can mend.
  Grant.addToPrincipal({ grantee, actions: ['s3:ListBucket'], resourceArns: [bucket.bucketArn] });
  grantOnWildcard(grantee, actions, bucket.arnForObjects(keys));
}
