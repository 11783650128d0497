import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { devNull } from 'node:os';
import { createInterface } from 'node:readline';

const REGION = 'us-east-1';
const CREDENTIALS = { accessKeyId: 'local', secretAccessKey: 'local' };
const CLOSED_PORT = '127.0.0.1:9';

/** No profile of the developer's is read, and a request for any other host meets a closed loopback port. */
const LOOPBACK_ONLY = {
  AWS_ACCESS_KEY_ID: CREDENTIALS.accessKeyId,
  AWS_SECRET_ACCESS_KEY: CREDENTIALS.secretAccessKey,
  AWS_SESSION_TOKEN: undefined,
  AWS_PROFILE: undefined,
  AWS_REGION: REGION,
  AWS_CONFIG_FILE: devNull,
  AWS_SHARED_CREDENTIALS_FILE: devNull,
  AWS_EC2_METADATA_DISABLED: 'true',
  CDK_DISABLE_CLI_TELEMETRY: 'true',
  CDK_DISABLE_VERSION_CHECK: 'true',
  // moto would otherwise look for a Docker engine to run a function in.
  DOCKER_HOST: `tcp://${CLOSED_PORT}`,
  http_proxy: `http://${CLOSED_PORT}`,
  https_proxy: `http://${CLOSED_PORT}`,
  no_proxy: '127.0.0.1,localhost',
};

export interface Moto {
  endpoint: string;
  /** For any SDK client. moto's queue URLs name real AWS hosts, so the SQS client must not follow them. */
  clientConfig: { endpoint: string; region: string; credentials: typeof CREDENTIALS; useQueueUrlAsEndpoint: false };
  /** The whole environment for a child process that should talk to this server. */
  env: NodeJS.ProcessEnv;
  stop(): Promise<void>;
}

/** Starts an empty `moto_server`, found on PATH, on a free loopback port. */
export async function startMoto(): Promise<Moto> {
  const server = spawn('moto_server', ['--host', '127.0.0.1', '--port', '0'], {
    env: { ...process.env, ...LOOPBACK_ONLY },
    stdio: ['ignore', 'ignore', 'pipe'],
  });
  const endpoint = await new Promise<string>((resolve, reject) => {
    let lastLine = '';
    createInterface(server.stderr).on('line', (line) => {
      lastLine = line;
      const address = /Running on (http:\/\/127\.0\.0\.1:\d+)/.exec(line)?.[1];
      if (address) resolve(address);
    });
    server.on('error', (cause) => reject(new Error('Install moto and put moto_server on PATH.', { cause })));
    server.on('close', () => reject(new Error(`moto_server stopped before it listened: ${lastLine}`)));
  });
  const kill = (): boolean => server.kill('SIGKILL');
  process.once('exit', kill);

  return {
    endpoint,
    clientConfig: { endpoint, region: REGION, credentials: CREDENTIALS, useQueueUrlAsEndpoint: false },
    env: {
      ...process.env,
      ...LOOPBACK_ONLY,
      AWS_ENDPOINT_URL: endpoint,
      // moto reads a template's bucket from its URL, which it can do for this host name but not for an address.
      AWS_ENDPOINT_URL_S3_FOR_CLOUDFORMATION: endpoint.replace('127.0.0.1', 'localhost'),
    },
    async stop(): Promise<void> {
      process.off('exit', kill);
      if (kill()) await once(server, 'close');
    },
  };
}
