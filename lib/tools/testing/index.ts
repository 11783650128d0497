export {
  ConnectionCut,
  type Interceptor,
  type LocalAws,
  ServiceError,
  type ServiceRequest,
  startLocalAws,
} from '../local/index.js';
export { type CrashReport, CrashTestError, type CrashTestOptions, crashTest } from './crash-test.js';
export { startHarness } from './harness.js';
export type { Harness, HarnessOptions } from './types.js';
