from django.apps.registry import Apps
from django.db import migrations, models
from django.db.models.functions import Lower


def fill_slugs(apps: Apps, _schema_editor: object) -> None:
    apps.get_model("store", "Product").objects.update(slug=Lower("title"))


class Migration(migrations.Migration):
    dependencies = [("store", "0007_category")]
    operations = [
        migrations.AddField("product", "slug", models.SlugField(null=True)),
        migrations.RunPython(fill_slugs),
        migrations.AlterField("product", "slug", models.SlugField()),
    ]
