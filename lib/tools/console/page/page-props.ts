import type { Overview } from '../protocol.js';
import type { CurrentRoute } from './route.js';

/** What every page is given. */
export interface PageProps {
  readonly route: CurrentRoute;
  readonly overview: Overview;
  /** Call it after an action, to bring the sidebar's counts up to date. */
  readonly onChange: () => void;
}
