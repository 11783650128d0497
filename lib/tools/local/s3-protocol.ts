import { toXml } from './query-protocol.js';
import type { Wire } from './types.js';
import type { HttpReply, HttpRequest, Protocol } from './wire.js';

const METADATA = 'x-amz-meta-';

const INPUT_HEADERS = {
  ContentType: 'content-type',
  CopySource: 'x-amz-copy-source',
  CopySourceIfMatch: 'x-amz-copy-source-if-match',
  IfMatch: 'if-match',
  IfNoneMatch: 'if-none-match',
  MetadataDirective: 'x-amz-metadata-directive',
  Range: 'range',
};

const OPERATIONS: Readonly<Record<string, string>> = {
  'PUT bucket': 'CreateBucket',
  'PUT object': 'PutObject',
  'GET object': 'GetObject',
  'HEAD object': 'HeadObject',
  'DELETE object': 'DeleteObject',
};

/** S3's REST protocol, with the bucket in the path. A client chooses that style by itself for an IP address. */
export const s3Protocol: Protocol = {
  parse(http) {
    const { method, url, headers } = http;
    const [, Bucket, key, search] = /^\/([^/?]*)\/?([^?]*)\??(.*)$/.exec(url) ?? [];
    const fields = Object.entries(INPUT_HEADERS).flatMap(([field, name]) =>
      name in headers ? [[field, headers[name]]] : [],
    );
    const input: Wire = { Bucket, ...(key && { Key: decodeURIComponent(key) }), ...Object.fromEntries(fields) };

    // Any parameter but the SDK's own label selects another operation, such as `?tagging` or `?uploads`.
    const parameters = [...new URLSearchParams(search).keys()].filter((name) => name !== 'x-id');
    const request = [`${method} ${key ? 'object' : 'bucket'}`, ...parameters].join(' ?');
    const operation = OPERATIONS[request] ?? request;
    if (operation !== 'PutObject') return { operation, input };

    const metadata = Object.entries(headers).filter(([name]) => name.startsWith(METADATA));
    input.Metadata = Object.fromEntries(metadata.map(([name, value]) => [name.slice(METADATA.length), value]));
    if (input.CopySource) return { operation: 'CopyObject', input };
    return { operation, input: { ...input, Body: contentOf(http).toString('base64') } };
  },

  output(operation, { Body = '', ContentLength, ContentType, CopyObjectResult, ETag, LastModified, Metadata = {} }) {
    if (CopyObjectResult) return xml(200, { CopyObjectResult });
    const headers = {
      ...(ETag && { etag: ETag }),
      ...(ContentType && { 'content-type': ContentType }),
      ...(ContentLength !== undefined && { 'content-length': String(ContentLength) }),
      ...(LastModified && { 'last-modified': new Date(LastModified).toUTCString() }),
      ...Object.fromEntries(Object.entries(Metadata).map(([name, value]) => [METADATA + name, value])),
    };
    return { statusCode: operation === 'DeleteObject' ? 204 : 200, headers, body: Buffer.from(Body, 'base64') };
  },

  error({ name, message, status, fields }, { method }) {
    // A reply to HEAD has no body, so the SDK knows only its status.
    if (method === 'HEAD') return { statusCode: status, headers: {}, body: Buffer.alloc(0) };
    return xml(status, { Error: { Code: name, Message: message, ...fields } });
  },
};

function xml(statusCode: number, document: Wire): HttpReply {
  return { statusCode, headers: { 'content-type': 'application/xml' }, body: Buffer.from(toXml(document)) };
}

/** The SDK sends a stream in chunks, each after a line with its length, and a checksum after the last. */
function contentOf({ headers, body }: HttpRequest): Buffer {
  if (!headers['content-encoding']?.includes('aws-chunked')) return body;
  const chunks: Buffer[] = [];
  for (let at = 0; ; ) {
    const start = body.indexOf('\r\n', at) + 2;
    const length = Number.parseInt(body.toString('latin1', at, start), 16);
    if (!(length > 0)) return Buffer.concat(chunks);
    chunks.push(body.subarray(start, start + length));
    at = start + length + 2;
  }
}
