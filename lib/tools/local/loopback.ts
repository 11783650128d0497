const LOOPBACK_HOST = /^(127\.0\.0\.1|localhost)(:\d+)?$/i;

/**
 * Any web page can post to a loopback port, directly or by pointing its own host name at it. The first way shows in the
 * Origin header and the second in the Host header. A server that has a page of its own passes `ownPage`.
 */
export function isLocalRequest(
  { host = '', origin }: { readonly host?: string; readonly origin?: string },
  { ownPage = false } = {},
): boolean {
  return LOOPBACK_HOST.test(host) && (origin === undefined || (ownPage && origin === `http://${host}`));
}
