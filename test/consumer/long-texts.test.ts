import { hash } from 'node:crypto';
import fc from 'fast-check';
import { parseJson } from 'sqs-once';
import { expect, test } from 'vitest';
import { digestOfValue } from '../../lib/message/fingerprint.js';

const digestOfJson = (value) => hash('sha256', JSON.stringify(value), 'base64url');

test.each(['😀', '\ud83d😀', '😀\ude00', '"\\\n', '€'])(
  'a string that is hashed in pieces has the digest of its JSON, with %j at the end of a piece',
  (characters) => {
    for (let before = 65_532; before <= 65_537; before++) {
      const value = [`${'x'.repeat(before)}${characters}`.repeat(3), ''];
      expect(digestOfValue(value)).toBe(digestOfJson(value));
    }
  },
);

test('any name and string have the digest of their JSON', () => {
  const text = fc.string({ unit: fc.oneof(fc.nat(0x7f), fc.nat(0xffff)).map((code) => String.fromCharCode(code)) });
  const hasDigestOfJson = (name, value) => {
    expect(digestOfValue({ [name]: value })).toBe(digestOfJson({ [name]: value }));
  };
  fc.assert(fc.property(text, text, hasDigestOfJson), { seed: 1, numRuns: 2000 });
});

test.each([
  '{"a":1,12345678901234567890:1}',
  '[012345678901234567890]',
  '[1.2345678901234567.890]',
  '[12345678901234567890',
])('a long number does not make %s valid JSON', (text) => {
  expect(() => parseJson(text)).toThrow('is not valid JSON');
});
