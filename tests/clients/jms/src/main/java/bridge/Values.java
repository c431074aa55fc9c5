package bridge;

import static java.nio.charset.StandardCharsets.UTF_8;

import java.io.DataInputStream;
import java.io.DataOutputStream;
import java.io.IOException;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import org.fusesource.hawtbuf.UTF8Buffer;

/** One caller's values, in the encoding that tests/support/bridge/values.py describes. */
final class Values {
  private final DataInputStream in;
  private final DataOutputStream out;

  /** Those that the caller knows by their position here. */
  private final List<Object> objects = new ArrayList<>();

  Values(DataInputStream in, DataOutputStream out) {
    this.in = in;
    this.out = out;
  }

  Object read() throws IOException {
    int tag = in.readByte();
    return switch (tag) {
      case 'N' -> null;
      case 'Z' -> in.readBoolean();
      case 'B' -> in.readByte();
      case 'S' -> in.readShort();
      case 'I' -> in.readInt();
      case 'J' -> in.readLong();
      case 'F' -> in.readFloat();
      case 'D' -> in.readDouble();
      case 'C' -> new String(readBytes(), UTF_8).charAt(0);
      case 'T' -> new String(readBytes(), UTF_8);
      case 'X' -> readBytes();
      case 'L' -> readList();
      case 'M' -> readMap();
      case 'O' -> objects.get(in.readInt());
      default -> throw new IOException("no value has the tag " + tag);
    };
  }

  private byte[] readBytes() throws IOException {
    return in.readNBytes(in.readInt());
  }

  private List<Object> readList() throws IOException {
    var list = new ArrayList<>();
    for (int left = in.readInt(); left > 0; left--) {
      list.add(read());
    }
    return list;
  }

  private Map<Object, Object> readMap() throws IOException {
    var map = new LinkedHashMap<>();
    for (int left = in.readInt(); left > 0; left--) {
      map.put(read(), read());
    }
    return map;
  }

  void write(Object value) throws IOException {
    if (value == null) {
      tagged('N');
    } else if (value instanceof Boolean truth) {
      tagged('Z').writeBoolean(truth);
    } else if (value instanceof Byte number) {
      tagged('B').writeByte(number);
    } else if (value instanceof Short number) {
      tagged('S').writeShort(number);
    } else if (value instanceof Integer number) {
      tagged('I').writeInt(number);
    } else if (value instanceof Long number) {
      tagged('J').writeLong(number);
    } else if (value instanceof Float number) {
      tagged('F').writeFloat(number);
    } else if (value instanceof Double number) {
      tagged('D').writeDouble(number);
    } else if (value instanceof Character) {
      writeBytes('C', value.toString().getBytes(UTF_8));
    } else if (value instanceof String || value instanceof UTF8Buffer) {
      writeBytes('T', value.toString().getBytes(UTF_8));
    } else if (value instanceof byte[] bytes) {
      writeBytes('X', bytes);
    } else if (value instanceof Object[] array) {
      write(Arrays.asList(array));
    } else if (value instanceof List<?> list) {
      tagged('L').writeInt(list.size());
      for (Object element : list) {
        write(element);
      }
    } else if (value instanceof Map<?, ?> map) {
      tagged('M').writeInt(map.size());
      for (var entry : map.entrySet()) {
        write(entry.getKey());
        write(entry.getValue());
      }
    } else {
      tagged('O').writeInt(objects.size());
      objects.add(value);
    }
  }

  private void writeBytes(char tag, byte[] bytes) throws IOException {
    tagged(tag).writeInt(bytes.length);
    out.write(bytes);
  }

  private DataOutputStream tagged(char tag) throws IOException {
    out.writeByte(tag);
    return out;
  }
}
