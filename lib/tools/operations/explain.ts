import { toError } from '../../support/errors.js';

const FIXES: readonly (readonly [RegExp, string])[] = [
  [/CredentialsProviderError|TokenProviderError/, 'No AWS credentials: sign in, or pass a --profile that has some.'],
  [
    /ExpiredToken|InvalidClientTokenId|UnrecognizedClient|InvalidSecurity|SignatureDoesNotMatch|InvalidSignature/,
    'AWS refused the credentials: sign in again, or pass --profile.',
  ],
  [/AccessDenied/, 'Permission is missing: add the operator policy of docs/runbook.md to your role.'],
  [/ResourceNotFoundException/, 'The table or its index is missing: check --table or --stack, and --region.'],
  [
    /ECONNREFUSED|ECONNRESET|ENOTFOUND|EAI_AGAIN|ETIMEDOUT|TimeoutError/,
    'The service did not answer: check the network, --endpoint and --region.',
  ],
];

/** One line for an operator: the fix, then what the service said. */
export function explain(thrown: unknown): string {
  const error: NodeJS.ErrnoException = toError(thrown);
  if (error.message === 'Region is missing') return 'No AWS Region: pass --region, or set AWS_REGION.';
  const fix = FIXES.find(([pattern]) => pattern.test(`${error.name} ${error.code}`))?.[1];
  const said = (error.message || error.code || error.name).replace(/\s+/g, ' ');
  if (fix) return `${fix} (${said})`;
  return '$metadata' in error ? `${error.name}: ${said}` : said;
}
