"""A fit as HTML: a page that stands alone, and a card for notebooks."""
