package load;

import java.nio.ByteBuffer;

/** A message's body says who sent it and which it is. The rest follows from that number. */
record Body(int producer, long sequence) {
  static final int SIZE_BYTES = 100;

  static Body parse(byte[] bytes) {
    var buffer = ByteBuffer.wrap(bytes);
    var body = new Body(buffer.getInt(), buffer.getLong());
    while (buffer.hasRemaining()) {
      if (buffer.getLong() != ~body.sequence) {
        throw new IllegalStateException(body + " is damaged");
      }
    }
    return body;
  }

  byte[] toBytes() {
    var buffer = ByteBuffer.allocate(SIZE_BYTES).putInt(producer).putLong(sequence);
    while (buffer.hasRemaining()) {
      buffer.putLong(~sequence);
    }
    return buffer.array();
  }
}
