export { ConnectionCut, ServiceError } from './errors.js';
export { startLocalAws } from './server.js';
export { createLocalServices } from './services.js';
export type {
  Interceptor,
  InvocationOutcome,
  LocalAws,
  LocalServices,
  PeekedMessage,
  Poller,
  PollerOptions,
  PollResult,
  ServiceRequest,
  Snapshot,
  Wire,
} from './types.js';
