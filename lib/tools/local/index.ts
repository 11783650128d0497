export { ConnectionCut, ServiceError } from './errors.js';
export { startLocalAws } from './server.js';
export { createLocalServices } from './services.js';
export type {
  Interceptor,
  InvocationOutcome,
  LocalAws,
  PeekedMessage,
  Poller,
  ServiceRequest,
  Wire,
} from './types.js';
