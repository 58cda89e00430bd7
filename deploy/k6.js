// Loads Upsweep from k6, with nothing but the proto, and checks every reply.
//
//   k6 run --vus 16 --duration 30s deploy/k6.js
//
// It reads UPSWEEP_SERVER, UPSWEEP_TLS_CA and UPSWEEP_TOKEN_FILE as the command line does, though
// k6 counts a relative path from this file. ELEMENTS is the length of each input.

import { check } from "k6";
import encoding from "k6/encoding";
import execution from "k6/execution";
import grpc from "k6/net/grpc";

export const options = {
  vus: 8,
  duration: "10s",
  thresholds: { checks: ["rate==1"] },
};

const BINS = 16;
const address = __ENV.UPSWEEP_SERVER || "127.0.0.1:50051";
const length = Number(__ENV.ELEMENTS || 1024);
const connection = __ENV.UPSWEEP_TLS_CA
  ? { tls: { cacerts: [open(__ENV.UPSWEEP_TLS_CA)] } }
  : { plaintext: true };
// The first line that is neither empty nor a comment.
const token = __ENV.UPSWEEP_TOKEN_FILE && open(__ENV.UPSWEEP_TOKEN_FILE).match(/^\s*([^#\s]\S*)/m)[1];
const call = token ? { metadata: { authorization: `Bearer ${token}` } } : {};

const client = new grpc.Client();
client.load(["../proto"], "upsweep/v1/upsweep.proto");

// Each virtual user has its own input, so that a reply sent to the wrong one is noticed.
const samples = Int32Array.from({ length }, (_, i) => (i * i + __VU * (i + 1)) % 251 % BINS);
const sums = new Int32Array(length);
const counts = new BigInt64Array(BINS);
samples.forEach((sample, i) => {
  sums[i] = (i ? sums[i - 1] : 0) + sample;
  counts[sample] += 1n;
});

// Bytes are base64 in protobuf's JSON, which is what k6 takes and returns.
const base64 = (array) => encoding.b64encode(array.buffer);
const input = { dtype: "DTYPE_I32", shape: [length], data: base64(samples) };
const expected = { sums: base64(sums), counts: base64(counts) };

function invoke(method, request) {
  const reply = client.invoke(`upsweep.v1.Upsweep/${method}`, request, call);
  if (reply.status !== grpc.StatusOK && __ITER === 0) console.error(reply.error.message);
  return reply.status === grpc.StatusOK ? reply.message : undefined;
}

function connect() {
  try {
    client.connect(address, connection);
  } catch (error) {
    // k6 would pass a run that never connected, as no check of it fails.
    execution.test.abort(`Cannot connect to ${address}: ${error}`);
  }
}

export default function () {
  if (__ITER === 0) connect();
  const scan = invoke("Scan", { op: "OPERATOR_SUM", input, dtype: "DTYPE_I32" });
  check(scan, { "the sums are right": (reply) => reply?.output.data === expected.sums });
  const histogram = invoke("Histogram", { input, bins: { unit: BINS } });
  check(histogram, {
    "the counts are right": (reply) => reply?.histograms[0].counts.data === expected.counts,
  });
}
