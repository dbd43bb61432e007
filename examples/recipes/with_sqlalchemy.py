"""A row, a batch and a page as SQLAlchemy objects. PG* variables say where to connect."""

from typing import Any

from sqlalchemy import BigInteger, Column, Text, create_engine, func, select, text
from sqlalchemy.orm import Session, declarative_base

Base: Any = declarative_base()


class Post(Base):
    __tablename__ = "posts"
    id = Column(BigInteger, primary_key=True)
    title = Column(Text)
    body = Column(Text)


def posts_from(session: Session, call: str, **params: object) -> list[Post]:
    """The objects belong to the session, and can be changed and saved like any others."""
    statement = select(Post).from_statement(text(f"SELECT * FROM hotcache.{call}"))
    return list(session.scalars(statement, params))


def main() -> None:
    with Session(create_engine("postgresql+psycopg2://")) as session:
        (post,) = posts_from(session, "get(NULL::posts, :id)", id=42)
        print(post.title)

        batch = posts_from(session, "get_many(NULL::posts, :ids)", ids=[7, 999, 3])
        print(*(post.id for post in batch))

        call = "page(NULL::posts, 'posts_by_tag', :tag, :page, per_page => 3)"
        page = posts_from(session, call, tag="odd", page=2)
        total = session.scalar(select(func.hotcache.total("posts_by_tag", "odd")))
        print(*(post.id for post in page), "of", total)


if __name__ == "__main__":
    main()
