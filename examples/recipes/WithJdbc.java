import java.sql.Connection;
import java.sql.DriverManager;
import java.sql.PreparedStatement;
import java.sql.ResultSet;
import java.sql.SQLException;
import java.util.ArrayList;
import java.util.List;
import java.util.Optional;

/** A row, a batch and a page with JDBC. The argument is the database's JDBC URL. */
public final class WithJdbc {
  record Post(long id, String title) {}

  private WithJdbc() {}

  static Optional<Post> getPost(Connection db, long id) throws SQLException {
    try (var statement = db.prepareStatement("SELECT * FROM hotcache.get(NULL::posts, ?)")) {
      statement.setLong(1, id);
      return posts(statement).stream().findFirst();
    }
  }

  static List<Post> getPosts(Connection db, long... ids) throws SQLException {
    try (var statement = db.prepareStatement("SELECT * FROM hotcache.get_many(NULL::posts, ?)")) {
      statement.setObject(1, ids);
      return posts(statement);
    }
  }

  static List<Post> tagPage(Connection db, String tag, int page) throws SQLException {
    var query = "SELECT * FROM hotcache.page(NULL::posts, 'posts_by_tag', ?, ?, per_page => 3)";
    try (var statement = db.prepareStatement(query)) {
      statement.setString(1, tag);
      statement.setInt(2, page);
      return posts(statement);
    }
  }

  static long tagTotal(Connection db, String tag) throws SQLException {
    try (var statement = db.prepareStatement("SELECT hotcache.total('posts_by_tag', ?)")) {
      statement.setString(1, tag);
      ResultSet rows = statement.executeQuery();
      rows.next();
      return rows.getLong(1);
    }
  }

  private static List<Post> posts(PreparedStatement statement) throws SQLException {
    var posts = new ArrayList<Post>();
    for (ResultSet rows = statement.executeQuery(); rows.next(); ) {
      posts.add(new Post(rows.getLong("id"), rows.getString("title")));
    }
    return posts;
  }

  private static String ids(List<Post> posts) {
    return String.join(" ", posts.stream().map(post -> Long.toString(post.id())).toList());
  }

  public static void main(String[] args) throws SQLException {
    try (Connection db = DriverManager.getConnection(args[0])) {
      System.out.println(getPost(db, 42).map(Post::title).orElse("no such post"));
      System.out.println(ids(getPosts(db, 7, 999, 3)));
      System.out.println(ids(tagPage(db, "odd", 2)) + " of " + tagTotal(db, "odd"));
    }
  }
}
