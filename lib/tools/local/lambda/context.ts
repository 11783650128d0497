import type { Context } from 'aws-lambda';
import { arnOf } from '../identity.js';

/** The part of a context that is plain data. */
export type ContextFields = Omit<Context, 'getRemainingTimeInMillis' | 'done' | 'fail' | 'succeed'>;

export function contextFields(functionName: string, awsRequestId: string, memoryLimitInMB = '1024'): ContextFields {
  return {
    awsRequestId,
    functionName,
    functionVersion: '$LATEST',
    invokedFunctionArn: arnOf('lambda', `function:${functionName}`),
    memoryLimitInMB,
    logGroupName: `/aws/lambda/${functionName}`,
    logStreamName: 'local',
    callbackWaitsForEmptyEventLoop: true,
  };
}

export function failure(name: string, message: string): Error {
  return Object.assign(new Error(message), { name });
}

export function timedOut(seconds: number): Error {
  return failure('Sandbox.Timedout', `Task timed out after ${seconds.toFixed(2)} seconds`);
}
