package harness;

import java.io.DataInputStream;
import java.io.IOException;
import java.io.InputStream;
import java.nio.ByteBuffer;
import org.apache.activemq.command.Command;
import org.apache.activemq.command.WireFormatInfo;
import org.apache.activemq.openwire.OpenWireFormat;
import org.apache.activemq.util.ByteSequence;

/** One direction of a connection, read frame by frame with the client's own decoder. */
public final class Frames {
  private final DataInputStream input;
  private final OpenWireFormat format = new OpenWireFormat();

  /** A command, and its bytes with their size in front. */
  public record Frame(Command command, byte[] bytes) {}

  public Frames(InputStream input) {
    this.input = new DataInputStream(input);
  }

  public Frame next() throws IOException {
    int size = input.readInt();
    byte[] bytes = ByteBuffer.allocate(Integer.BYTES + size).putInt(size).array();
    input.readFully(bytes, Integer.BYTES, size);
    return new Frame((Command) format.unmarshal(new ByteSequence(bytes.clone())), bytes);
  }

  /** The frames after the two greetings are in the format that both allow. */
  public void agree(WireFormatInfo one, WireFormatInfo other) throws IOException {
    format.setPreferedWireFormatInfo(one);
    format.renegotiateWireFormat(other);
  }
}
