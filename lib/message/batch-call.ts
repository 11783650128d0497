import { errorText, toError } from '../support/errors.js';

/** For each entry of a call, in order: why it was not sent, or undefined if it was. */
export type EntryErrors = (string | undefined)[];

interface BatchReply {
  readonly Successful?: readonly { readonly Id?: string }[];
  readonly Failed?: readonly { readonly Id?: string; readonly Code?: string; readonly Message?: string }[];
}

export const UNCONFIRMED = 'The reply did not confirm this entry';

// One entry can get a whole call refused in these ways. Anything else, such as a missing permission, fails them all.
const ENTRY_AT_FAULT =
  /InvalidParameter|MissingParameter|InvalidMessage|InvalidAttribute|BatchRequestTooLong|Validation/;

/**
 * Makes one batch call. If an entry gets the whole call refused, each is sent alone, so that it does not take the
 * others with it. It rejects if the call fails for a reason that no entry is to blame for.
 */
export async function sendOrSplit<T>(
  entries: readonly T[],
  call: (entries: readonly T[]) => Promise<EntryErrors>,
): Promise<EntryErrors> {
  const asEntryError = (thrown: unknown): EntryErrors => [errorText(toError(thrown))];
  try {
    return await call(entries);
  } catch (thrown) {
    if (!ENTRY_AT_FAULT.test(toError(thrown).name)) throw thrown;
    if (entries.length === 1) return asEntryError(thrown);
    return (await Promise.all(entries.map((entry) => call([entry]).catch(asEntryError)))).flat();
  }
}

/** Reads SQS's or SNS's reply to entries whose ids are their positions. */
export function entryErrors(entries: readonly unknown[], { Successful = [], Failed = [] }: BatchReply): EntryErrors {
  return entries.map((_, at) => {
    const failure = Failed.find(({ Id }) => Id === String(at));
    if (failure) return [failure.Code, failure.Message].filter(Boolean).join(': ') || UNCONFIRMED;
    return Successful.some(({ Id }) => Id === String(at)) ? undefined : UNCONFIRMED;
  });
}
