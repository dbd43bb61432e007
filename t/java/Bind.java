import java.math.BigDecimal;
import java.sql.Connection;
import java.sql.DriverManager;
import java.sql.PreparedStatement;
import java.sql.SQLException;
import java.time.LocalDate;
import java.time.OffsetDateTime;
import java.util.Arrays;
import java.util.HexFormat;
import java.util.Scanner;
import java.util.UUID;

/**
 * Arguments: how often to run each statement, and a JDBC URL to run it on. A line of input is a
 * statement and its parameters, each as class=value, with tabs between. Prints each result.
 */
public final class Bind {
  private Bind() {}

  private static Object parse(Connection db, String kind, String text) throws SQLException {
    String[] items = text.split(",");
    return switch (kind) {
      case "Short" -> Short.valueOf(text);
      case "Integer" -> Integer.valueOf(text);
      case "Long" -> Long.valueOf(text);
      case "BigDecimal" -> new BigDecimal(text);
      case "String" -> text;
      case "UUID" -> UUID.fromString(text);
      case "LocalDate" -> LocalDate.parse(text);
      case "Date" -> java.sql.Date.valueOf(text);
      case "OffsetDateTime" -> OffsetDateTime.parse(text);
      case "Timestamp" -> java.sql.Timestamp.from(OffsetDateTime.parse(text).toInstant());
      case "byte[]" -> HexFormat.of().parseHex(text);
      case "int[]" -> Arrays.stream(items).mapToInt(Integer::parseInt).toArray();
      case "long[]" -> Arrays.stream(items).mapToLong(Long::parseLong).toArray();
      case "String[]" -> items;
      default -> db.createArrayOf(kind, items);
    };
  }

  private static String run(Connection db, String[] fields) throws SQLException {
    try (PreparedStatement statement = db.prepareStatement(fields[0])) {
      for (int i = 1; i < fields.length; i++) {
        String[] parameter = fields[i].split("=", 2);
        statement.setObject(i, parse(db, parameter[0], parameter[1]));
      }
      var rows = statement.executeQuery();
      return rows.next() ? rows.getString(1) : "no row";
    } catch (SQLException error) {
      return error.getMessage().replace('\n', ' ');
    }
  }

  public static void main(String[] args) throws SQLException {
    try (Connection db = DriverManager.getConnection(args[1]);
        Scanner input = new Scanner(System.in)) {
      while (input.hasNextLine()) {
        String[] fields = input.nextLine().split("\t");
        for (int i = Integer.parseInt(args[0]); i > 0; i--) {
          System.out.println(run(db, fields));
        }
      }
    }
  }
}
