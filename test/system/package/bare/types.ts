import { PermanentError } from 'sqs-once';
import { type Harness, startHarness } from 'sqs-once/testing';

export const refusal: Error = new PermanentError('The ballot is blank.');
export const app: Harness = await startHarness({ tables: { TALLY_TABLE: { id: 'S' } } });

// @ts-expect-error A key is a string, a number or binary.
await startHarness({ tables: { TALLY_TABLE: { id: 'BOOL' } } });
