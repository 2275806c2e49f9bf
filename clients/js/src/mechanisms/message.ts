/** The bytes of report format 1, in Avro's single-object encoding. */

import type { Random } from "../random.js";
import { bytesOfWord } from "../words.js";

const NO_TIME = -(1n << 63n);
const [EARLIEST, LATEST] = [-30_610_224_000, 253_402_300_799];
const CRC_POLYNOMIAL = 0xc15d213aa4d7a795n;

export type Bytes = number[];

function crc64Avro(text: string): bigint {
  let crc = CRC_POLYNOMIAL;
  for (const byte of new TextEncoder().encode(text)) {
    crc ^= BigInt(byte);
    for (let bit = 0; bit < 8; bit++) crc = (crc >> 1n) ^ (crc & 1n ? CRC_POLYNOMIAL : 0n);
  }
  return crc;
}

function canonicalSchema(payloadBytes: number): string {
  const field = (name: string, kind: string, size: number) => ({
    name,
    type: { name: `beam_ldp.v1.${kind}`, type: "fixed", size },
  });
  const fields = [
    field("fingerprint", "Fingerprint", 8),
    field("id", "ReportId", 16),
    field("time", "Time", 8),
    field("flags", "Flags", 1),
    field("payload", "Payload", payloadBytes),
  ];
  return JSON.stringify({ name: "beam_ldp.v1.Report", type: "record", fields });
}

/** The 18 bytes that start all of a spec's messages. */
export function messageStart(fingerprint: string, payloadBytes: number): Bytes {
  const schema = bytesOfWord(crc64Avro(canonicalSchema(payloadBytes)));
  return [0xc3, 0x01, ...schema, ...bytesOfWord(BigInt(`0x${fingerprint}`)).reverse()];
}

/** The time is floored to the spec's resolution, since exact times identify people. */
export function timeBytes(seconds: number | null, resolution: number): Bytes {
  if (seconds === null) return bytesOfWord(NO_TIME);
  if (!(seconds >= EARLIEST && seconds <= LATEST)) {
    throw new RangeError("A time must be seconds since 1970, in the years 1000 to 9999.");
  }
  return bytesOfWord(BigInt(Math.floor(Math.floor(seconds) / resolution) * resolution));
}

export function framed(start: Bytes, time: Bytes, payload: Bytes, random: Random): Uint8Array {
  const id = [...random.bytes(16)];
  return new Uint8Array(start.concat(id, time, Number(random.simulated), payload));
}
