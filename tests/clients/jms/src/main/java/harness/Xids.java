package harness;

import static java.nio.charset.StandardCharsets.UTF_8;

import java.util.HexFormat;
import java.util.UUID;
import javax.transaction.xa.Xid;
import org.apache.activemq.command.XATransactionId;

/** The names of XA branches. */
public final class Xids {
  private Xids() {}

  public static Xid fresh() {
    return of(7, UUID.randomUUID().toString().getBytes(UTF_8), new byte[] {1});
  }

  public static Xid of(int formatId, byte[] globalId, byte[] branchId) {
    var xid = new XATransactionId();
    xid.setFormatId(formatId);
    xid.setGlobalTransactionId(globalId);
    xid.setBranchQualifier(branchId);
    return xid;
  }

  /** As Waybill's HTTP API spells it. */
  public static String spell(Xid xid) {
    var hex = HexFormat.of();
    return String.join(
        ".",
        String.valueOf(xid.getFormatId()),
        hex.formatHex(xid.getGlobalTransactionId()),
        hex.formatHex(xid.getBranchQualifier()));
  }
}
