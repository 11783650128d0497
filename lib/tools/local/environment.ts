import { devNull } from 'node:os';
import type { LocalServices } from './types.js';

/** The variables that could override ours with other credentials or another endpoint. */
export const AWS_VARIABLE =
  /^AWS_(ACCESS_KEY|SECRET_|SESSION_|SECURITY_|BEARER_|CREDENTIAL|(DEFAULT_)?PROFILE|ROLE_|WEB_|CONTAINER_|EC2_|ENDPOINT_|IGNORE_|USE_)/i;

/** Points default clients at the local services, and away from the files in `~/.aws`. */
export function environmentOf({
  endpoint,
  region,
  credentials,
}: LocalServices['clientConfig']): Record<string, string> {
  return {
    AWS_ENDPOINT_URL: endpoint,
    AWS_REGION: region,
    AWS_DEFAULT_REGION: region,
    AWS_ACCESS_KEY_ID: credentials.accessKeyId,
    AWS_SECRET_ACCESS_KEY: credentials.secretAccessKey,
    AWS_CONFIG_FILE: devNull,
    AWS_SHARED_CREDENTIALS_FILE: devNull,
    AWS_EC2_METADATA_DISABLED: 'true',
    AWS_SDK_JS_NODE_VERSION_SUPPORT_WARNING_DISABLED: 'true',
  };
}
