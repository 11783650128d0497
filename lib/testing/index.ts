export {
  ConnectionCut,
  type Interceptor,
  type LocalAws,
  ServiceError,
  type ServiceRequest,
  startLocalAws,
} from '../local/index.js';
