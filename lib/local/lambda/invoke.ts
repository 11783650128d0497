import type { Context, SQSEvent } from 'aws-lambda';
import { arnOf } from '../identity.js';
import type { InvocationOutcome, PollerOptions } from '../types.js';
import { MAX_PAYLOAD_BYTES } from './event.js';

/** One invocation. At its timeout it counts as failed but the handler runs on, as on Lambda Managed Instances. */
export async function invoke(
  { handler, timeoutSeconds = 30, functionName = 'local' }: PollerOptions,
  event: SQSEvent,
  awsRequestId: string,
): Promise<InvocationOutcome> {
  // Not the services' clock: advancing that must not eat into the time of a handler that is running.
  const deadline = Date.now() + timeoutSeconds * 1000;
  const context = {
    awsRequestId,
    functionName,
    functionVersion: '$LATEST',
    invokedFunctionArn: arnOf('lambda', `function:${functionName}`),
    memoryLimitInMB: '1024',
    logGroupName: `/aws/lambda/${functionName}`,
    logStreamName: 'local',
    callbackWaitsForEmptyEventLoop: true,
    getRemainingTimeInMillis: () => Math.max(0, Math.floor(deadline - Date.now())),
  } as Context;

  const timedOut = (): Error =>
    failure('Sandbox.Timedout', `Task timed out after ${timeoutSeconds.toFixed(2)} seconds`);
  let timer: NodeJS.Timeout | undefined;
  const timeout = new Promise((_resolve, reject) => {
    timer = setTimeout(() => reject(timedOut()), timeoutSeconds * 1000);
  });
  try {
    const response = await Promise.race([handler(structuredClone(event), context), timeout]);
    // A handler that blocks the thread past its deadline answers before the timer can fire.
    if (Date.now() > deadline) throw timedOut();
    const payload = JSON.stringify(response);
    if (payload === undefined) return { response: undefined };
    if (Buffer.byteLength(payload) > MAX_PAYLOAD_BYTES) {
      throw failure('Function.ResponseSizeTooLarge', 'Response payload size exceeded the maximum of 6 MB');
    }
    return { response: JSON.parse(payload) };
  } catch (error) {
    return { error };
  } finally {
    clearTimeout(timer);
  }
}

function failure(name: string, message: string): Error {
  return Object.assign(new Error(message), { name });
}
